site_name: fastapi_toa
site_description: A FastAPI app's routes as JSON-RPC procedures and MCP tools
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: indigo }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: indigo }
markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.snippets: { check_paths: true }
  - pymdownx.superfences
  - toc: { permalink: true }
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Start:
      - index.md
      - connecting.md
      - safety.md
      - explorer.md
      - glossary.md
  - Guides:
      - tools.md
      - search.md
      - shaping.md
      - edits.md
      - queries.md
      - confirmation.md
      - views.md
      - sign-in.md
      - oauth.md
      - procedures.md
      - testing.md
      - deploying.md
      - moving.md
  - Reference:
      - reference.md
      - tool-reference.md
      - command-line.md
      - routes.md
      - listing.md
      - sign-in-reference.md
      - performance.md
      - architecture.md
      - Changelog: changelog.md

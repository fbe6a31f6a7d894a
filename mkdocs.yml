site_name: fastapi_toa
site_description: A FastAPI app's routes as JSON-RPC procedures and MCP tools
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: indigo }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: indigo }
markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Five-minute start: index.md
  - Procedures: procedures.md
  - Tools: tools.md
  - What a route becomes: routes.md
  - Listing and guards: listing.md
  - OAuth: oauth.md
  - Deploying: deploying.md
  - Testing your tools: testing.md
  - Command line and explorer: command-line.md
  - Moving from another bridge: moving.md
  - API reference: reference.md
  - Error codes: errors.md
  - Performance: performance.md
  - Architecture: architecture.md

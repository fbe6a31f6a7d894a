# Sourced by the other scripts. They install only into the checkout, unless allow_system_packages was called.

cd "$(dirname "${BASH_SOURCE[0]}")/.."
VENV="${VENV:-$PWD/.venv}"
export PATH="$VENV/bin:$PWD/.tools/node/bin:$PWD/.tools/redis/bin:$PATH:$PWD/.tools/nginx/bin"
may_change_system=""

find_python() {
  local candidate
  for candidate in ${PYTHON:-python3 python3.15 python3.14 python3.13 python3.12 python3.11 python}; do
    if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$candidate"
      return
    fi
  done
  echo "Python 3.11 or later is needed. Install it, or name it in PYTHON." >&2
  return 1
}

# install_python GROUP: the package and one of pyproject.toml's dependency groups.
install_python() {
  local stamp="$VENV/.has-$1" python
  if [ ! -x "$VENV/bin/pip" ]; then
    python=$(find_python)
    "$python" -m venv "$VENV"
  fi
  if ! cmp -s pyproject.toml "$stamp"; then
    echo "Installing the '$1' dependencies into $VENV" >&2
    pip install --quiet 'pip>=25.1'
    pip install --quiet --editable '.[signin]' --group "$1" ${CONSTRAINTS:+--constraint "$CONSTRAINTS"}
    cp pyproject.toml "$stamp"
  fi
}

use_environment() {
  VENV="$PWD/.tools/$1"
  PATH="$VENV/bin:$PATH"
}

# The tests' environment with exactly the lower bounds of pyproject.toml, Python's too if it is installed.
install_oldest() {
  use_environment oldest
  PYTHON="${PYTHON:-python3.11 python3}"
  mkdir -p .tools
  CONSTRAINTS=.tools/oldest.txt
  sed -n '/^dependencies/,/^\[project.scripts/p' pyproject.toml |
    sed -nE 's/.*"([a-z0-9-]+)(\[[a-z]+\])?>=([0-9.]+).*/\1==\3/p' >"$CONSTRAINTS"
  install_python test-oldest
}

# The tests' environment on the newest Python.
install_newest() {
  use_environment newest
  if [ -z "${PYTHON:-}" ]; then
    PYTHON="$PWD/.tools/python/bin/python"
    [ -x "$PYTHON" ] || from_conda python 'python>=3.15' || { echo "--newest needs micromamba or PYTHON." >&2; return 1; }
  fi
  install_python test
}

# System packages need root, and some start a server at every boot. So the user must ask for them.
allow_system_packages() {
  may_change_system=yes
}

# from_system PACKAGE, from_conda FOLDER PACKAGE: each fails where this machine has no such installer.
from_system() {
  [ -n "$may_change_system" ] || return 1
  local as_root=""
  [ "$(id -u)" = 0 ] || as_root="sudo -n"
  if command -v apt-get >/dev/null; then
    [ -n "${has_apt_lists:-}" ] || $as_root apt-get update -qq || return 1
    has_apt_lists=yes
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$1" >/dev/null
  elif command -v dnf >/dev/null; then
    $as_root dnf install -y -q "$1"
  else
    command -v brew >/dev/null && brew install "$1"
  fi
}

from_conda() {
  command -v micromamba >/dev/null && micromamba create -y -q -p "$PWD/.tools/$1" -c conda-forge "$2" >/dev/null
}

has_node() {
  hash -r
  node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)' 2>/dev/null
}

# install_node FOLDER...: Node 22 or later, and each folder's packages.
install_node() {
  has_node || from_conda node nodejs=24 || from_system nodejs || true
  has_node || return 1
  local folder
  for folder in "$@"; do
    if ! cmp -s "$folder/package.json" "$folder/node_modules/.installed"; then
      echo "Installing the Node packages of $folder" >&2
      (cd "$folder" && npm install --silent --no-package-lock --no-audit --no-fund) || return 1
      cp "$folder/package.json" "$folder/node_modules/.installed"
    fi
  done
}

has_postgres() {
  command -v initdb >/dev/null || [ -x .tools/postgres/bin/initdb ] || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null
}

install_postgres() {
  has_postgres && return
  # PostgreSQL refuses to run as root, so root's tests run it as nobody, who must be able to reach it.
  if [ "$(id -u)" != 0 ] || runuser -u nobody -- test -x "$PWD"; then
    from_conda postgres postgresql && return
  fi
  from_system postgresql && has_postgres
}

install_nginx() {
  command -v nginx /usr/sbin/nginx >/dev/null && return
  # Run as root, conda-forge's nginx needs a group named nobody, which Debian lacks.
  if [ "$(id -u)" != 0 ]; then
    from_conda nginx nginx && return
  fi
  from_system nginx
}

# The programs that the tests run against. The tests start and stop them.
install_programs() {
  local missing=""
  install_node tests/node example_app/issuer || missing+=", Node 22 with its packages"
  command -v redis-server >/dev/null || from_conda redis redis-server || from_system redis || missing+=", Redis"
  install_postgres || missing+=", PostgreSQL"
  command -v pgbouncer /usr/sbin/pgbouncer >/dev/null || from_system pgbouncer || missing+=", PgBouncer"
  install_nginx || missing+=", nginx"
  command -v chromium chromium-browser google-chrome >/dev/null || from_system chromium || missing+=", Chromium"
  [ -n "$missing" ] || return 0
  echo "Not installed: ${missing#, }. The tests that need them are skipped (a failure under CI=true)." >&2
  if [ -z "$may_change_system" ]; then
    echo "Install them yourself, or run scripts/test --system-packages, which uses apt-get, dnf or brew." >&2
  fi
}

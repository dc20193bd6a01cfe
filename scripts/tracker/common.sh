# shellcheck shell=bash
# What the steps of .github/workflows/tracker.yml share. They run in the root of the checkout.
set -euo pipefail
shopt -s inherit_errexit
umask 077

# Neither of these reaches a program that we start.
export -n TRACKER_KEY GITHUB_TOKEN

scratch=$(mktemp --directory --tmpdir="$RUNNER_TEMP")
trap 'rm -rf "$scratch"' EXIT

fail() {
    echo "::error::$*" >&2
    exit 1
}

# request URL FILE [CURL OPTION]...: stores the answer in FILE and prints its status, or 000 if no whole
# answer came. A failure that may pass is tried five times.
request() {
    local url=$1 file=$2 status pause
    shift 2
    for pause in 5 15 45 120 ""; do
        status=$(curl --silent --show-error --location --connect-timeout 30 --speed-limit 1000 --speed-time 60 \
            --output "$file" --write-out '%{http_code}' "$@" "$url") || status=000
        case $status in 000 | 403 | 408 | 429 | 5??) [ -z "$pause" ] || sleep "$pause" ;; *) break ;; esac
    done
    echo "$status"
}

# ask_github PATH FILE [CURL OPTION]...: the same, for a path of this repository in GitHub's API.
# curl does not send the token on to the other host that a download is redirected to.
ask_github() {
    printf '%s\n' "Authorization: Bearer $GITHUB_TOKEN" "Accept: application/vnd.github+json" >"$scratch/headers"
    request "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY$1" "$2" --header "@$scratch/headers" "${@:3}"
}

# from_github PATH: prints the answer. Any status but 200 is an error.
from_github() {
    local status
    status=$(ask_github "$1" "$scratch/answer")
    [ "$status" = 200 ] || fail "GitHub answered $status for /repos/$GITHUB_REPOSITORY$1. Try again later."
    cat "$scratch/answer"
}

# Prints the id and the time of each saved state, newest first. Any run can upload an artifact of any name,
# also that of a fork's pull request, so only those from this branch of this repository count.
saved_states() {
    local page=1 count=100
    : >"$scratch/artifacts"
    while [ "$count" = 100 ]; do
        from_github "/actions/artifacts?per_page=100&page=$page" >"$scratch/page" || return
        count=$(jq --exit-status '.artifacts | arrays | length' "$scratch/page") ||
            fail "GitHub's list of artifacts cannot be read. Try again later."
        cat "$scratch/page" >>"$scratch/artifacts"
        page=$((page + 1))
    done
    jq --raw-output --slurp --arg branch "$GITHUB_REF_NAME" --argjson ours "$GITHUB_REPOSITORY_ID" '
        [.[].artifacts[] | select(.name | startswith("tracker-state-")) | select(.expired | not)
            | select(.workflow_run.head_repository_id == $ours and .workflow_run.head_branch == $branch)]
        | sort_by(.created_at, .id) | reverse | .[] | "\(.id) \(.created_at)"' "$scratch/artifacts"
}

# from_site PATH FILE: fetches a file of the published site, and prints "found" or "missing". Only a 404
# means that it is missing.
from_site() {
    local status
    status=$(request "$COMPILEWATCH_PUBLIC_URL/$1" "$2")
    case $status in
    200) echo found ;;
    404) echo missing ;;
    *) fail "$COMPILEWATCH_PUBLIC_URL/$1 answered $status. Try again later." ;;
    esac
}

# Prints when the state was saved from which the published site was made, or nothing if there is no site.
site_saved_at() {
    local answer
    answer=$(from_site saved-at.txt "$scratch/saved-at")
    if [ "$answer" = found ]; then
        grep --line-regexp --extended-regexp '[0-9-]{10}T[0-9:]{8}Z' "$scratch/saved-at" ||
            fail "$COMPILEWATCH_PUBLIC_URL/saved-at.txt holds no time. Is the site public?"
    fi
}

# Runs GnuPG with the secret as its passphrase, and with no keyring or agent that outlasts the step.
gpg_with_key() {
    gpg --homedir "$scratch" --batch --quiet --no-autostart --no-symkey-cache --pinentry-mode loopback \
        --passphrase-fd 3 "$@" 3<<<"$TRACKER_KEY"
}

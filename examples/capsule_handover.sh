#!/bin/sh
# Hand a conversation on to another model. Run it beside a gateway in intervene mode, which answers the recalls.
#
#   sh examples/capsule_handover.sh MODEL [TRANSCRIPT]
set -eu
here=$(dirname "$0")

gateway capsule compile "${2:-$here/session.jsonl}" --budget 2000 --output handover
python "$here/openai_sdk.py" "$1" "$(gateway capsule resume handover)"

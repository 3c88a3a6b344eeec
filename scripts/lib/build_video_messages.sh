#!/usr/bin/env bash
# Builds the two messages that carry video, for the tests. A ROS 2 that has their packages keeps its own.
set -euo pipefail
. "$(dirname "$0")/workspace.sh"
enter_workspace
cd "$workspace"

missing=()
for source in "$repository"/test/support/video_msgs/*; do
  python -c "import $(basename "$source").msg" 2>/dev/null || missing+=("$source")
done
((${#missing[@]} == 0)) || colcon_build "${missing[@]}" --install-base video_msgs

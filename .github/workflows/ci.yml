name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  wheels:
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        distro: [jazzy, kilted]
    env:
      ROS_WHEELS: ${{ matrix.distro }}
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  official:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        distro: [humble, jazzy, lyrical]
    container:
      image: ros:${{ matrix.distro }}-ros-base
      options: --shm-size 1g
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - name: Install the prerequisites
        run: |
          apt-get update && apt-get upgrade -y
          apt-get install -y curl python3-venv "ros-${ROS_DISTRO}-rosidl-generator-rs"
          rosdep update && rosdep install -y --ignore-src --from-paths . msgs client bindings/cpp
          curl --proto '=https' -fsS https://sh.rustup.rs | sh -s -- -y --profile minimal
          echo "$HOME/.cargo/bin" >> "$GITHUB_PATH"
      - name: Test
        run: |
          # shellcheck source=/dev/null
          . "/opt/ros/${ROS_DISTRO}/setup.bash"
          scripts/test

# shellcheck shell=bash
# MPICH's launcher, Hydra, tells its proxy when its own input ends. If a short job is over by then, that write kills it
# with SIGPIPE, whatever the ranks were. So the cases run it as from a terminal, with an input that never ends.

need_hydra() { # PROGRAM: from then on, `mpiexec.hydra` is that program with such an input, inside other launchers too
    local program=$1
    need "$program"
    mkdir hydra
    mkfifo hydra/input
    printf '#!/bin/sh\nexec "%s" "$@" <>"%s"\n' "$(command -v "$program")" "$PWD/hydra/input" >hydra/mpiexec.hydra
    chmod +x hydra/mpiexec.hydra
    PATH=$PWD/hydra:$PATH
}

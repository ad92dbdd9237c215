#!/bin/sh
# Any program can be tuned. This one reads its hyperparameter from the environment,
# and writes a file that is attached to the trial.
#
#     hpo-web agent STUDY -- sh examples/simulate.sh
set -eu
echo "x was $HPO_PARAM_x" > "$HPO_TRIAL_DIR/notes.txt"
awk -v x="$HPO_PARAM_x" 'BEGIN { print "value=" (x - 1) ^ 2 }'

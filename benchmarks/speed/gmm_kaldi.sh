#!/usr/bin/env bash
# The passes of train-mono and train-tri, with Kaldi's programs. Features are prepared only once.
#
# usage: gmm_kaldi.sh DATA LANG OUT JOBS PASSES MONO_GAUSSIANS LEAVES TRI_GAUSSIANS
set -euo pipefail
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

data=$(realpath "$1") lang=$(realpath "$2") jobs=$4 passes=$5
mono_gaussians=$6 leaves=$7 tri_gaussians=$8
cd "$3"

# in_jobs FUNCTION: call it with each job's number, all at once.
in_jobs() {
  local job process processes=()
  for ((job = 0; job < jobs; job++)); do
    "$1" "$job" &
    processes+=($!)
  done
  for process in "${processes[@]}"; do wait "$process"; done
}

prepare() {
  awk -v job="$1" -v jobs="$jobs" 'NR % jobs == job' "$data/feats.scp" |
    apply-cmvn "--utt2spk=ark:$data/utt2spk" "scp:$data/cmvn.scp" scp:- ark:- |
    add-deltas ark:- "ark:feats.$1"
  awk -v job="$1" -v jobs="$jobs" '
    NR == FNR { id[$1] = $2; next }
    FNR % jobs == job { for (i = 2; i <= NF; i++) $i = id[$i]; print }
  ' "$lang/words.txt" "$data/text" >"text.$1"
}

compile() {
  compile-train-graphs tree mdl "$lang/L.fst" "ark:text.$1" "ark:graphs.$1"
}

accumulate() {
  gmm-acc-stats-ali mdl "ark,s,cs:feats.$1" "ark:ali.$1" "acc.$1"
}

align_evenly() {
  align-equal-compiled "ark:graphs.$1" "ark,s,cs:feats.$1" "ark:ali.$1"
  accumulate "$1"
}

realign() {
  gmm-align-compiled --transition-scale=1 --acoustic-scale=0.1 --self-loop-scale=0.1 \
    --beam=16 --retry-beam=100 mdl "ark:graphs.$1" "ark,s,cs:feats.$1" "ark:ali.$1"
  accumulate "$1"
}

gather_contexts() {
  acc-tree-stats "--ci-phones=$(<"$lang/phones/context_indep.csl")" \
    mdl "ark,s,cs:feats.$1" "ark:ali.$1" "contexts.$1"
}

# estimate GAUSSIANS
estimate() {
  gmm-sum-accs - acc.* | gmm-est "--mix-up=$1" --power=0.3 mdl - next.mdl
  mv next.mdl mdl
}

# train GAUSSIANS PASSES_PER_ALIGNMENT
train() {
  local pass pdfs growing=$((passes * 3 / 4))
  pdfs=$(gmm-info mdl | awk '/number of pdfs/ { print $NF }')
  for ((pass = 1; pass <= passes; pass++)); do
    if (((pass - 1) % $2 == 0 || pass == passes)); then in_jobs realign; else in_jobs accumulate; fi
    estimate $((pdfs + ($1 - pdfs) * (pass < growing ? pass : growing) / growing))
  done
}

in_jobs prepare
gmm-init-mono "--shared-phones=$lang/phones/sets.int" \
  '--train-feats=ark:subset-feats --n=10 ark:feats.0 ark:- |' "$lang/topo" 39 mdl tree
in_jobs compile
in_jobs align_evenly
estimate 0
train "$mono_gaussians" 1

in_jobs gather_contexts
sum-tree-stats contexts contexts.*
cluster-phones contexts "$lang/phones/sets.int" questions.int
cat "$lang/phones/extra_questions.int" >>questions.int
compile-questions "$lang/topo" questions.int questions
# Like train-tri, it does not merge leaves afterwards.
build-tree "--max-leaves=$leaves" --cluster-thresh=0 \
  contexts "$lang/phones/roots.int" questions "$lang/topo" tree
gmm-init-model tree contexts "$lang/topo" mdl
in_jobs compile
train "$tri_gaussians" 5
gmm-info mdl

# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154  # variables pass between run.sh and the files that it sources
# What run.sh --align-only true refuses before any work.

refuse_flags "--align-only, which trains only a GMM" init test lm extra_text vocabulary encoder \
  open_vocabulary rescore_lm with_{gmm_decode,pretrain,realign,ctc,rnnlm}
refuse_flags "--align-only, which trains only monophones" {tri,dnn,decode}_config
[ ! -d "$work_dir/model/graph" ] ||
  die "This run would replace $work_dir/model with one that only aligns. Name a new --work-dir."

# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154  # variables pass between run.sh and the files that it sources
# What run.sh --init refuses before any work.

for name in model.json lang/lang.json graph/HCLG.fst lm.arpa.gz; do
  [ -f "$init/$name" ] || die "--init: $init has no $name. Name the folder model of a recipe."
done
[ -f "$init/network/model.safetensors" ] ||
  die "--init takes a network, and $init is a GMM. Train on all the speech, without --init."
! [ "$init" -ef "$work_dir/model" ] ||
  die "This run would replace $init, which it starts from. Name a new --work-dir."
refuse_flags --init encoder lm open_vocabulary rescore_lm \
  with_{gmm_decode,pretrain,realign,ctc,rnnlm} {fbank,mono,tri}_config

#!/usr/bin/env bash
# Trains inside a Kaldi recipe on AN4, with Kaldi's features, alignments, split, graph and decoder.
#
# usage: kaldi_recipe.sh AN4 KALDI_FILES WORK [CONF...]
#
# KALDI_FILES has tri3_ali/, graph/ and nnet1/cv_speakers.txt from Kaldi's own AN4 recipe. With no
# CONF, only Kaldi's data dirs are made. Kaldi's programs must be on the path.
set -euo pipefail
export LC_ALL=C

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
an4=$1 kaldi=$2 work=$3
shift 3

# make_data_dir NAME SOURCE: the utterances of SOURCE whose speakers are on standard input.
make_data_dir() {
  local dir=$work/$1 file
  mkdir -p "$dir"
  cat >"$dir/speakers"
  for file in wav.scp text utt2spk; do
    awk -F- 'NR == FNR { kept[$1]; next } $1 in kept' "$dir/speakers" "$2/$file" >"$dir/$file"
  done
  awk '{ of[$2] = of[$2] " " $1 } END { for (s in of) print s of[s] }' "$dir/utt2spk" |
    sort >"$dir/spk2utt"
  compute-fbank-feats --num-mel-bins=40 --dither=0 "scp:$dir/wav.scp" ark:- |
    copy-feats --compress=true ark:- "ark,scp:$dir/feats.ark,$dir/feats.scp"
  compute-cmvn-stats "--spk2utt=ark:$dir/spk2utt" "scp:$dir/feats.scp" \
    "ark,scp:$dir/cmvn.ark,$dir/cmvn.scp"
}

speakers() { cut -d' ' -f2 "$1/utt2spk" | sort -u; }

# score_with_kaldi EXP
score_with_kaldi() {
  asrtrain forward "$1" "$work/test" ark:- |
    latgen-faster-mapped --acoustic-scale=0.1 --beam=13 --lattice-beam=8 --max-active=7000 \
      --allow-partial=true "$kaldi/tri3_ali/final.mdl" "$kaldi/graph/HCLG.fst" ark:- ark:- |
    lattice-best-path --acoustic-scale=0.1 ark:- ark,t:- |
    awk 'NR == FNR { word[$2] = $1; next } { for (i = 2; i <= NF; i++) $i = word[$i]; print }' \
      "$kaldi/graph/words.txt" - >"$1/text"
  compute-wer --text "ark:$work/test/text" "ark:$1/text"
}

mkdir -p "$work"
python "$root/recipes/an4/local/prepare.py" "$an4" "$work/local"
held_out=$kaldi/nnet1/cv_speakers.txt
{
  speakers "$work/local/train" | grep -vxFf "$held_out" | make_data_dir train "$work/local/train"
  make_data_dir cv "$work/local/train" <"$held_out"
  speakers "$work/local/test" | make_data_dir test "$work/local/test"
} 2>"$work/kaldi.log"

for conf in "$@"; do
  exp=$work/$(basename "$conf" .conf)
  asrtrain train-dnn --config "$conf" "$work/train" "$work/cv" "$kaldi/tri3_ali" "$exp"
  score_with_kaldi "$exp" 2>>"$work/kaldi.log"
done

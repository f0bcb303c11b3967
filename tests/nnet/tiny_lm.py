"""A published causal language model in miniature, with random weights and a token for each byte."""

import tokenizers
import torch
import transformers


def publish_lm(folder, kind="gpt2", positions=64, more_tokens=()):
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {token: i for i, token in enumerate([*letters, *more_tokens, "<|endoftext|>"])}
    tokeniser = transformers.GPT2Tokenizer(vocab=vocabulary, merges=[])
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=len(vocabulary),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=positions,
        initializer_range=0.5,
    )
    torch.manual_seed(0)
    network = transformers.AutoModelForCausalLM.from_config(config).eval()
    for weights in network.parameters():
        weights.data = weights.data.half().float()  # as import-lm stores them
    network.save_pretrained(folder)
    tokeniser.save_pretrained(folder)
    (folder / "README.md").write_text("---\nlicense: mit\n---\n")
    return network, tokeniser

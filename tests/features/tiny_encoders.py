"""Published models in miniature, with random weights."""

import torch
import transformers

_SMALL = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2}
_CONVOLUTIONS = {"conv_dim": [16] * 7, "intermediate_size": 32, "num_conv_pos_embedding_groups": 2}
_STABLE = {"do_stable_layer_norm": True, "feat_extract_norm": "layer"}
WAV2VEC2_FAMILY = {
    "wav2vec2": ("Wav2Vec2ForPreTraining", {}),
    "hubert": ("HubertModel", {}),
    "wavlm": ("WavLMModel", {}),
    "xls-r": ("Wav2Vec2ForCTC", _STABLE),
    "mms": ("Wav2Vec2ForCTC", {**_STABLE, "adapter_attn_dim": 4}),
}


def publish(kind, folder):
    """The weights are rounded as import-encoder stores them."""
    torch.manual_seed(0)
    if kind == "whisper":
        heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
        sizes = {"d_model": 64, "encoder_ffn_dim": 32, "decoder_ffn_dim": 8, "init_std": 0.1}
        config = transformers.WhisperConfig(encoder_layers=4, decoder_layers=1, **heads, **sizes)
        model = transformers.WhisperForConditionalGeneration(config)
        preprocessor = transformers.WhisperFeatureExtractor()
    else:
        model_class = getattr(transformers, WAV2VEC2_FAMILY[kind][0])
        config = model_class.config_class(**_SMALL, **_CONVOLUTIONS, **WAV2VEC2_FAMILY[kind][1])
        model, preprocessor = model_class(config), transformers.Wav2Vec2FeatureExtractor()
    model.half().float().eval().save_pretrained(folder)
    preprocessor.save_pretrained(folder)
    (folder / "README.md").write_text("---\nlicense: mit\n---\n")
    return model, preprocessor

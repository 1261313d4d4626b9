"""Has transformers write tiny random models of each variant, and its results, beside this file.

Run it with the Python of an environment that has `torch` and `transformers`.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import torch
import transformers as hf
from safetensors.torch import load_file, save_file

FOLDER = Path(__file__).parent / "transformers"
TINY = {
    "conv_dim": [6] * 7,
    "hidden_size": 12,
    "intermediate_size": 20,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 2,
    "vocab_size": 7,
}
STABLE = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
LETTERS = {"a": 0, "|": 1, "ß": 2, "[UNK]": 3, "[PAD]": 4}
LANGUAGES = {
    "eng": {"<pad>": 0, "<s>": 1, "</s>": 2, "<unk>": 3, "|": 4, "e": 5, "t": 6},
    "fra": {"<pad>": 0, "<s>": 1, "</s>": 2, "<unk>": 3, "é": 4, "|": 5, "a": 6, "ç": 7},
}


def audio():
    """A second of a swelling sweep in noise."""
    time = np.arange(16000) / 16000
    noise = np.random.default_rng(0).normal(0, 0.01, len(time))
    samples = 0.3 * time * np.sin(2 * np.pi * (200 + 1500 * time) * time) + noise + 0.01
    return (samples * 32768).astype(np.int16)


def randomised(model):
    """Biases start as zeros and gains as ones, which would hide their mix-up."""
    for name, parameter in model.named_parameters():
        if parameter.ndim > 1:
            parameter.normal_(0, parameter[0].numel() ** -0.5)
        else:
            parameter.normal_(float(name.endswith("weight")), 0.3)
    return model.eval()


def whisper_states(encoder, extractor, samples):
    """Runs on unpadded audio, and on each of the fewest equal windows."""
    mel = extractor(samples, sampling_rate=16000, padding=False, truncation=False)
    features = torch.tensor(np.array(mel.input_features))
    table = encoder.embed_positions.weight
    frames = features.shape[-1] // 2
    if frames <= len(table):
        encoder.config.max_source_positions = frames
        encoder.embed_positions = torch.nn.Embedding.from_pretrained(table[:frames])
        return encoder(features).last_hidden_state[0]
    gelu = torch.nn.functional.gelu
    windows = gelu(encoder.conv2(gelu(encoder.conv1(features)))).mT.chunk(
        -(-frames // len(table)), 1
    )
    results = []
    for x in windows:
        x = x + table[: x.shape[1]]
        for layer in encoder.layers:
            x = layer(x, None)
        results.append(encoder.layer_norm(x)[0])
    return torch.cat(results)


def whisper(samples):
    sizes = {"d_model": 12, "num_mel_bins": 20, "max_source_positions": 20, "vocab_size": 4}
    sizes |= {"encoder_layers": 2, "encoder_attention_heads": 3, "encoder_ffn_dim": 20}
    sizes |= {"decoder_layers": 0, "max_target_positions": 2}
    sizes |= dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id"), 0)
    folder = FOLDER / "whisper"
    randomised(hf.WhisperForConditionalGeneration(hf.WhisperConfig(**sizes))).save_pretrained(
        folder
    )
    (folder / "generation_config.json").unlink()
    hf.WhisperFeatureExtractor(feature_size=20).save_pretrained(folder)

    def states(name, count, **changes):
        encoder = hf.WhisperModel.from_pretrained(name, **changes).encoder
        extractor = hf.WhisperFeatureExtractor.from_pretrained(name)
        return whisper_states(encoder, extractor, samples[:count])

    return {
        "whisper|16000": states(folder, 16000),
        "whisper|4840": states(folder, 4840),
        "whisper|one level": states(folder, 4840, encoder_layers=1),
        "whisper-tiny": states("openai/whisper-tiny", 16000)[::7, ::5],
    }


def with_old_names(path):
    tensors = load_file(path)
    for new, old in (("original0", "weight_g"), ("original1", "weight_v")):
        tensors = {k.replace(f"parametrizations.weight.{new}", old): v for k, v in tensors.items()}
    save_file(tensors, path, {"format": "pt"})


def write_wav2vec2_family():
    randomised(hf.Wav2Vec2ForCTC(hf.Wav2Vec2Config(**TINY, pad_token_id=4))).save_pretrained(
        FOLDER / "wav2vec2"
    )
    with_old_names(FOLDER / "wav2vec2" / "model.safetensors")
    (vocabulary := FOLDER / "wav2vec2" / "vocab.json").write_text(json.dumps(LETTERS))
    tokenizer = hf.Wav2Vec2CTCTokenizer(vocabulary, unk_token="[UNK]", pad_token="[PAD]")
    hf.Wav2Vec2Processor(hf.Wav2Vec2FeatureExtractor(), tokenizer).save_pretrained(
        vocabulary.parent
    )

    codes = {"codevector_dim": 2, "proj_codevector_dim": 2, "num_codevectors_per_group": 2}
    model = randomised(hf.Wav2Vec2ForPreTraining(hf.Wav2Vec2Config(**TINY, **STABLE, **codes)))
    model.half().save_pretrained(FOLDER / "xls-r", max_shard_size=4000)
    hf.Wav2Vec2FeatureExtractor().save_pretrained(FOLDER / "xls-r")

    changes = {"feat_proj_layer_norm": False, "num_conv_pos_embeddings": 5, "conv_bias": True}
    changes |= {"hidden_act": "relu", "layer_norm_eps": 0.01}
    model = randomised(hf.HubertModel(hf.HubertConfig(**TINY | changes)))
    model.bfloat16().save_pretrained(FOLDER / "hubert")
    hf.Wav2Vec2FeatureExtractor(do_normalize=False).save_pretrained(FOLDER / "hubert")

    for language, labels in reversed(LANGUAGES.items()):
        config = hf.Wav2Vec2Config(
            **TINY | {"vocab_size": len(labels)}, **STABLE, adapter_attn_dim=4
        )
        model = randomised(hf.Wav2Vec2ForCTC(config))
        model.save_pretrained(FOLDER / "mms")
        save_file(model._get_adapters(), FOLDER / "mms" / f"adapter.{language}.safetensors")
    (FOLDER / "mms" / "vocab.json").write_text(json.dumps(LANGUAGES))
    hf.Wav2Vec2FeatureExtractor().save_pretrained(FOLDER / "mms")


def wav2vec2_family(samples):
    def run(kind, name, count, **changes):
        model = kind.from_pretrained(FOLDER / name, dtype=torch.float32, **changes)
        extractor = hf.Wav2Vec2FeatureExtractor.from_pretrained(FOLDER / name)
        inputs = extractor(samples[:count], sampling_rate=16000, return_tensors="pt")
        return model(inputs.input_values)[0][0]

    results = {}
    # Without the norm over time, any number of samples gives the same, not only whole frames.
    for name, short in {"wav2vec2": 4800, "hubert": 4960, "xls-r": 4880, "mms": 4879}.items():
        results[f"{name}|16000"] = run(hf.AutoModel, name, 16000)
        results[f"{name}|{short}"] = run(hf.AutoModel, name, short)
    for name in ("wav2vec2", "xls-r"):
        results[f"{name}|one level"] = run(hf.AutoModel, name, 4800, num_hidden_layers=1)
    results["wav2vec2|ctc"] = run(hf.AutoModelForCTC, "wav2vec2", 16000).log_softmax(-1)
    french = {"target_lang": "fra", "vocab_size": 8, "ignore_mismatched_sizes": True}
    results["mms|ctc"] = run(hf.AutoModelForCTC, "mms", 16000, **french).log_softmax(-1)
    return results


def main():
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    shutil.rmtree(FOLDER, ignore_errors=True)
    write_wav2vec2_family()
    samples = audio().astype(np.float32) / 32768
    results = whisper(samples) | wav2vec2_family(samples)
    arrays = {name: tensor.numpy() for name, tensor in results.items()}
    np.savez_compressed(FOLDER / "results.npz", audio=audio(), **arrays)


if __name__ == "__main__":
    main()

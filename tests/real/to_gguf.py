"""Write Hugging Face's SmolLM2-135M-Instruct (Apache-2.0) as the GGUF file that the one argument names.

llama.cpp's own converter needs PyTorch and is not in its conda package. `install.py` runs this in an environment of
its own.
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  # Teaches NumPy bfloat16.
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUANTISATION = gguf.GGMLQuantizationType.Q8_0


def describe_model(writer, config):
    for add, key in (
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
    ):
        add(config[key])


def describe_tokenizer(writer, folder):
    tokens, _, kinds = zip(*gguf.BpeVocab(folder).all_tokens(), strict=True)
    added = json.loads((folder / "tokenizer.json").read_bytes())["added_tokens"]
    control = {token["id"] for token in added if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if at in control else kind for at, kind in enumerate(kinds)])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def pair_rotary_rows(weights, head_size):
    """Transformers rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    within_head = np.arange(head_size).reshape(2, -1).T.ravel()
    return weights[(np.arange(0, len(weights), head_size)[:, None] + within_head).ravel()]


def add_weights(writer, folder, config):
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, stored in load_file(folder / "model.safetensors").items():
        weights, target = stored.astype(np.float32), names.get_name(name, try_suffixes=[".weight"])
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = pair_rotary_rows(weights, config["hidden_size"] // config["num_attention_heads"])
        if weights.ndim == 1:
            writer.add_tensor(target, weights)
        else:
            writer.add_tensor(target, gguf.quantize(weights, QUANTISATION), raw_dtype=QUANTISATION)


def main(target):
    folder = Path(snapshot_download(REPOSITORY, allow_patterns=["*.json", "model.safetensors"]))
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "llama")
    describe_model(writer, config)
    describe_tokenizer(writer, folder)
    add_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(sys.argv[1])

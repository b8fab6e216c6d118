"""llama.cpp's server and `transformers serve`, on loopback, with the small chat model."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from huggingface_hub import snapshot_download

from tests.helpers import SMALL


def write_gguf(path, name=SMALL):
    """The model in llama.cpp's format."""
    import gguf
    from safetensors.torch import load_file

    folder = Path(snapshot_download(name, allow_patterns=["*.json", "model.safetensors"]))
    config, bpe, settings = (
        json.loads((folder / f"{each}.json").read_bytes()) for each in ("config", "tokenizer", "tokenizer_config")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    tokens = sorted(bpe["model"]["vocab"], key=bpe["model"]["vocab"].get)
    special = {each["content"] for each in bpe["added_tokens"]}
    facts = {
        "block_count": config["num_hidden_layers"],
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "head_count": heads["q_proj"],
        "head_count_kv": heads["k_proj"],
        "layer_norm_rms_eps": config["rms_norm_eps"],
        "rope_freq_base": float(config["rope_theta"]),
        "tokenizer_model": "gpt2",
        "tokenizer_pre": "smollm",
        "token_list": tokens,
        "token_types": [gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in tokens],
        "token_merges": [each if isinstance(each, str) else " ".join(each) for each in bpe["model"]["merges"]],
        "bos_token_id": config["bos_token_id"],
        "eos_token_id": config["eos_token_id"],
        "add_bos_token": False,
        "chat_template": settings["chat_template"],
    }
    writer, names = (
        gguf.GGUFWriter(path, "llama"),
        gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, facts["block_count"]),
    )
    for fact, value in facts.items():
        getattr(writer, f"add_{fact}")(value)
    for key, tensor in load_file(folder / "model.safetensors").items():
        values, kind = tensor.float().numpy(), gguf.GGMLQuantizationType["Q8_0" if tensor.ndim == 2 else "F32"]
        if count := heads.get(key.split(".")[-2]):  # llama.cpp rotates neighbours, and transformers halves
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        writer.add_tensor(names.get_name(key, (".weight",)), gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@contextmanager
def started(*command):
    """Gives the base URL once the server is healthy."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(httpx.TransportError):
                    if httpx.get(f"http://127.0.0.1:{port}/health").is_success:
                        break
                time.sleep(0.2)
            assert process.poll() is None, f"{command[0]} did not start"
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()

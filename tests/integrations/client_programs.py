"""Usage: client_programs.py NAME RESULTS.npz PATH...

Uses one of ONNX Runtime's clients as its own documentation does. Nothing here knows of Thimble.
"""

import sys
import wave

import numpy as np

MINILM = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "Most of the passengers were still half asleep.",
    "Rain.",
    "The ferry leaves at seven, unless the wind has turned to the north by then.",
]


def picture_of_text():
    from PIL import Image, ImageDraw, ImageFont

    picture = Image.new("RGB", (900, 200), "white")
    for row, text in enumerate(SENTENCES):
        font = ImageFont.load_default(22)
        ImageDraw.Draw(picture).text((20, 25 + 55 * row), text, "black", font)
    return picture


def fastembed():
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model(MINILM, PoolingType.MEAN, True, ModelSource(hf=MINILM), 384)
    return {"vectors": list(TextEmbedding(MINILM).embed(SENTENCES, batch_size=2))}


def optimum_features():
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    model = ORTModelForFeatureExtraction.from_pretrained(
        MINILM, subfolder="onnx", file_name="model.onnx"
    )
    batch = AutoTokenizer.from_pretrained(MINILM)(SENTENCES, padding=True, return_tensors="pt")
    plain = model(**batch).last_hidden_state
    model.use_io_binding = True
    return {"plain": plain, "bound": model(**batch).last_hidden_state}


def optimum_generation(folder):
    from optimum.onnxruntime import ORTModelForCausalLM
    from transformers import AutoTokenizer

    model = ORTModelForCausalLM.from_pretrained(folder)
    prompt = AutoTokenizer.from_pretrained(folder)(SENTENCES[0], return_tensors="pt")
    results = {"greedy": model.generate(**prompt, max_new_tokens=12)}
    results["beams"] = model.generate(**prompt, max_new_tokens=6, num_beams=3)
    model.use_io_binding = True
    return {**results, "bound": model.generate(**prompt, max_new_tokens=12)}


def optimum_whisper(folder, speech):
    from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
    from transformers import AutoProcessor

    with wave.open(speech) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768
        times = np.arange(0, len(samples), file.getframerate() / 16000)
    samples = np.interp(times, np.arange(len(samples)), samples)
    processor = AutoProcessor.from_pretrained(folder)
    features = processor(samples, sampling_rate=16000, return_tensors="pt").input_features
    results = {}
    for name, is_merged in [("merged", True), ("apart", False)]:
        model = ORTModelForSpeechSeq2Seq.from_pretrained(folder, use_merged=is_merged)
        tokens = model.generate(features, max_new_tokens=30)
        results[name] = processor.batch_decode(tokens, skip_special_tokens=True)
    return results


def sentence_transformers():
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(
        MINILM, backend="onnx", model_kwargs={"file_name": "onnx/model.onnx"}
    )
    return {"vectors": model.encode(SENTENCES)}


def onnx_asr(folder, speech):
    import onnx_asr

    return {"text": onnx_asr.load_model("whisper", folder).recognize([speech, speech])}


def piper(model, speech):
    """Without noise, which no two runtimes draw alike."""
    from piper import PiperVoice, SynthesisConfig

    voice, steady = PiperVoice.load(model), SynthesisConfig(noise_scale=0, noise_w_scale=0)
    with wave.open(speech, "wb") as file:
        voice.synthesize_wav(SENTENCES[0], file, steady)
    chunks = voice.synthesize(" ".join(SENTENCES), steady)
    return {"samples": np.concatenate([chunk.audio_float_array for chunk in chunks])}


def kokoro(model, voices):
    from kokoro_onnx import Kokoro

    samples, _rate = Kokoro(model, voices).create("Half asleep.", "seeded", trim=False)
    return {"samples": samples}


def rapidocr():
    from rapidocr import RapidOCR

    result = RapidOCR()(np.asarray(picture_of_text()))
    return {"texts": result.txts, "boxes": result.boxes, "scores": result.scores}


def rembg(model):
    from rembg import new_session, remove

    session = new_session("u2net_custom", model_path=model)
    return {"mask": np.asarray(remove(picture_of_text(), session=session, only_mask=True), float)}


def insightface(folder):
    import pickle

    from insightface.app import FaceAnalysis
    from insightface.data import get_image

    analysis = FaceAnalysis(folder)
    analysis.prepare(ctx_id=-1, det_size=(320, 320))
    recognizer = analysis.models["recognition"]
    recognizer.session = pickle.loads(pickle.dumps(recognizer.session))
    faces = analysis.get(get_image("t1"), max_num=3)
    return {key: [face[key] for face in faces] for key in ("bbox", "kps", "embedding")}


if __name__ == "__main__":
    name, output, *paths = sys.argv[1:]
    results = globals()[name](*paths)
    runtime = sys.modules["onnxruntime"].__name__
    np.savez(output, runtime=runtime, **{key: np.asarray(each) for key, each in results.items()})

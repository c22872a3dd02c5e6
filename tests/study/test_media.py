"""The prepared files, against their sources."""

import av
import numpy as np
import pytest
from PIL import Image, features

from qoelab import InputError, study, video
from qoelab.core.notes import find_note
from qoelab.study._algorithms.anchors import apply_lowpass
from qoelab.study._readers.media import inspect_source, read_audio
from qoelab.study._readers.study_file import MediaRecipe
from qoelab.study._storage.media import prepare_media, write_audio


def write_noise_clip(
    path, size=(64, 48), *, pixel_format="yuv420p", timestamps=range(6), rotation=0, audio_start_s=None
):
    rng = np.random.default_rng(0)
    with av.open(str(path), "w") as container:
        container.metadata["title"] = "secret condition"
        stream = container.add_stream("libx264", 25, {"qp": "0"}, width=size[0], height=size[1], pix_fmt=pixel_format)
        if rotation:
            stream.set_display_rotation(rotation)
        audio = None if audio_start_s is None else container.add_stream("flac", 16_000, layout="mono")
        for timestamp in timestamps:
            frame = av.VideoFrame.from_ndarray(rng.integers(256, size=(size[1], size[0], 3), dtype=np.uint8))
            frame.pts = timestamp
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if audio is not None:
            tone = (10_000 * np.cos(np.arange(1600) / 3)).astype(np.int16)
            frame = av.AudioFrame.from_ndarray(tone[None, :], format="s16", layout="mono")
            frame.sample_rate = 16_000
            frame.pts = round(audio_start_s * 16_000)
            container.mux(audio.encode(frame))
            container.mux(audio.encode())
    return path


def prepare_file(path, codec="h264", **fields):
    source = inspect_source(path)
    (media,), faults = prepare_media([MediaRecipe(source, source.size, codec, **fields)], path.parent / "media", jobs=1)
    assert not faults
    return media


def decode_luma(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="yuv444p")[0].astype(float) for frame in container.decode(video=0)]


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv444p", "yuv420p10le"])
def test_every_frame_of_noise_reaches_45_db_in_a_profile_that_browsers_play(tmp_path, pixel_format):
    source = write_noise_clip(tmp_path / "noise.mp4", pixel_format=pixel_format)
    media = prepare_file(source)
    frame_psnr_db = [
        video.psnr(*(frame.astype(np.uint8) for frame in pair))
        for pair in zip(decode_luma(source), decode_luma(media.path), strict=True)
    ]
    assert min(frame_psnr_db) >= 45
    assert media.min_psnr_db >= 45
    assert b"secret" not in media.path.read_bytes()
    with av.open(str(media.path)) as container:
        decoder = container.streams.video[0].codec_context
        assert (decoder.profile, decoder.pix_fmt) == ("High", "yuv420p")


def test_vp9_is_lossless(tmp_path):
    source = write_noise_clip(tmp_path / "noise.mkv", audio_start_s=0)
    media = prepare_file(source, "vp9")
    assert (media.content_type, media.min_psnr_db) == ("video/webm", None)
    assert np.array_equal(decode_luma(source), decode_luma(media.path))


def test_freeze_and_audio_offset_keep_their_timing(tmp_path):
    media = prepare_file(write_noise_clip(tmp_path / "stall.mkv", timestamps=[0, 1, 2, 27, 28], audio_start_s=0.3))
    with av.open(str(media.path)) as container:
        assert [frame.time for frame in container.decode(video=0)] == pytest.approx([0, 0.04, 0.08, 1.08, 1.12])
    assert media.duration_s == pytest.approx(1.16)
    samples, sample_rate = read_audio(media.path)
    assert np.argmax(np.abs(samples[0]) > 0.1) / sample_rate == pytest.approx(0.3, abs=0.005)


def test_rotation_is_applied_and_an_odd_size_loses_one_line(tmp_path):
    source = write_noise_clip(tmp_path / "phone.mp4", (65, 48), pixel_format="yuv444p", rotation=90)
    served_frame = decode_luma(prepare_file(source).path)[0]
    assert served_frame.shape == (64, 48)
    assert np.abs(served_frame - np.rot90(decode_luma(source)[0])[:64]).mean() < 1.5


def test_trap_names_its_answer_in_mid_clip(tmp_path):
    source = write_noise_clip(tmp_path / "clip.mp4", (128, 96), timestamps=[0, 25])
    errors = np.abs(np.subtract(decode_luma(prepare_file(source, overlay_text="Poor").path), decode_luma(source)))
    assert errors[0].mean() < 1.5
    assert errors[1, :30].mean() < 1.5
    assert errors[1, 40:56].mean() > 30


def test_trap_of_a_short_clip_names_its_answer(tmp_path):
    source = write_noise_clip(tmp_path / "clip.mp4", (128, 96), timestamps=range(5))
    errors = np.abs(np.subtract(decode_luma(prepare_file(source, overlay_text="Poor").path), decode_luma(source)))
    assert (errors[:, 40:56].mean(axis=(1, 2)) > 30).tolist() == [False, True, True, True, True]


def test_trap_that_is_too_short_to_read_is_noted(write_study):
    notes = study.check_study(write_study(tables="[[traps]]\nanswer = 2", suffix=".mp4")).notes
    assert find_note(notes, "study.short_traps").values["duration_s"] == pytest.approx(0.2)


def test_right_to_left_trap_is_refused_if_it_would_be_drawn_reversed(write_study, monkeypatch):
    monkeypatch.setattr(features, "check_feature", lambda name: False)
    with pytest.raises(InputError, match="FriBiDi"):
        study.check_study(write_study(tables='[[traps]]\nanswer = 2\n[text]\ntrap = "\u05d1\u05d7\u05e8 {answer}"'))


def test_mushra_signal_that_would_truncate_the_loop_is_refused(write_study):
    path = write_study("mushra", suffix=".flac")
    write_audio(path.parent / "stimuli/harbor_original.flac", np.zeros((1, 12_000)), 48_000)
    assert study.check_study(path).test_trial_count == 2
    write_audio(path.parent / "stimuli/harbor_original.flac", np.zeros((1, 48_000)), 48_000)
    with pytest.raises(InputError, match=r"harbor_mild lasts 0\.20 s, and its reference 1\.00 s"):
        study.check_study(path)


def test_sound_and_sixteen_bit_image_keep_their_values(tmp_path):
    samples = np.random.default_rng(0).uniform(-0.9, 0.9, (2, 5000))
    write_audio(tmp_path / "sound.flac", samples, 96_000)
    served_samples, sample_rate = read_audio(prepare_file(tmp_path / "sound.flac", "").path)
    assert sample_rate == 96_000
    assert np.abs(served_samples - samples).max() < 1e-7
    Image.fromarray(np.full((4, 4), 128 * 257, np.uint16)).save(tmp_path / "deep.png")
    with Image.open(prepare_file(tmp_path / "deep.png", "").path) as image:
        assert image.getpixel((0, 0)) == (128, 128, 128)


@pytest.mark.parametrize("sample_rate", [16_000, 44_100, 96_000])
def test_anchor_meets_the_filter_specification_of_bs_1534(sample_rate):
    impulse = np.zeros((1, sample_rate))
    impulse[0, sample_rate // 2] = 1
    response = apply_lowpass(impulse, sample_rate, 3500)[0]
    gain_db = 20 * np.log10(np.abs(np.fft.rfft(response)) + 1e-12)  # one bin for each hertz
    assert response.argmax() == sample_rate // 2
    assert np.abs(gain_db[:3501]).max() < 0.1
    assert gain_db[4000:].max() < -25
    assert gain_db[4500:].max() < -50


def test_lower_rungs_are_scaled_to_the_size_of_their_content(write_study):
    path = write_study(suffix=".mp4")
    write_noise_clip(path.parent / "stimuli/harbor_mild.mp4", (48, 32))
    check = study.check_study(path)
    assert set(check.stimuli["width"]) == {96}
    assert [note.values for note in check.notes] == [{"stimuli": ["harbor_mild"]}]


def test_playlist_under_a_clip_name_is_refused(write_study):
    path = write_study(suffix=".mp4")
    (path.parent / "stimuli/harbor_mild.mp4").write_text("ffconcat version 1.0\nfile harbor_worst.mp4\n")
    with pytest.raises(InputError, match=r"harbor_mild\.mp4 cannot be read"):
        study.check_study(path)

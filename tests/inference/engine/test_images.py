"""Images through the real mtmd, with tiny random weights. A cached reply must match one computed from nothing."""

import io

import numpy as np
import PIL.Image
import pytest

from appliance.core.chat import ChatRequest, Image, Message, Sampling, ToolCall
from appliance.core.config.models import ModelConfig
from appliance.core.errors import TooLargeError, UsageError
from appliance.inference.dialects.speaker import Speaker
from appliance.inference.engine.pixels import read_pixels
from appliance.inference.engine.tokens import IMAGE, common_length, image_starts, image_tokens, position_after
from tests.inference.engine.rig import BareTurn, Rig, text
from tests.inference.engine.tiny import letters, write_projector


def encoded(picture, format="PNG", **options):
    picture.save(file := io.BytesIO(), format, **options)
    return Image.of(f"image/{format.lower()}", file.getvalue())


def noise(seed, width=280, height=252):
    """Of 10 by 9 cells, which is more than a batch."""
    return encoded(PIL.Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)))


def user(words, *images):
    return Message(role="user", content=words, images=images)


@pytest.fixture(scope="module")
def projector(tmp_path_factory):
    return write_projector(tmp_path_factory.mktemp("projector") / "mmproj.gguf")


class Seeing(Rig):
    def __init__(self, path, folder, **settings):
        super().__init__(path, folder, **{"batch": 64, "gpu_layers": 0} | settings)
        self.speaker = Speaker(self.loaded.model, ModelConfig(path=path), self.loaded.projector.tokens)

    def begin(self, *messages):
        request = ChatRequest(messages=messages, json_schema=letters(4), sampling=Sampling(temperature=0))
        viewer = self.loaded.projector.viewer([image for message in messages for image in message.images])
        return self.submit(self.speaker.begin(request, 1024), viewer=viewer)

    def look(self, *messages):
        """The reply, and the logits that it began with."""
        self.sampled_from.clear()
        id_ = self.begin(*messages)
        self.run()
        return self.pieces[id_][-1], self.sampled_from[0][1]


@pytest.fixture(params=["hybrid", "window", "plain"])
def see(request, tiny, projector, tmp_path):
    """Starts engines that share a disk cache, unless they are `cold`."""
    rigs = []

    def see(cold=False, **settings):
        folder = tmp_path / ("cold" if cold else "cache")
        settings |= {"projector": projector, "disk_bytes": 0 if cold else 2**26}
        rigs.append(Seeing(tiny[request.param], folder, **settings))
        return rigs[-1]

    yield see
    for rig in rigs:
        rig.disk.flush()
        rig.loaded.resources.close()


def distance(one, other):
    return np.abs(one - other).max() / one.std()


def test_another_image_of_the_same_size_is_not_taken_from_the_cache(see):
    rig = see()
    _, first = rig.look(user("What?", noise(1)))
    reply, second = rig.look(user("What?", noise(2)))
    assert reply.usage.cached_tokens < 30
    assert distance(second, see(cold=True).look(user("What?", noise(2)))[1]) < 0.05 < distance(first, second)


def test_another_question_about_an_image_does_not_compute_it_again(see):
    rig = see()
    rig.look(user("What?", noise(1)))
    reply, logits = rig.look(user("Where is it?", noise(1)))
    assert reply.usage.cached_tokens > 90
    assert distance(logits, see(cold=True).look(user("Where is it?", noise(1)))[1]) < 0.05


def test_a_conversation_with_images_comes_back_from_disk_and_goes_on(see):
    rig, asked = see(), user("Compare.", noise(1), noise(2))
    first, _ = rig.look(asked)
    rig.cache.save_all()
    conversation = (asked, first.message, user("And this?", noise(3)))
    reply, logits = see().look(*conversation)
    assert (reply.effort.cache_source, reply.usage.cached_tokens > 180) == ("disk", True)
    assert distance(logits, see(cold=True).look(*conversation)[1]) < 0.05


def test_an_image_makes_room_for_itself_in_a_full_cache(see):
    rig = see(context=256)
    rig.ask(BareTurn(text(160, 1)), 1)
    _, logits = rig.look(user("What?", noise(1)))
    assert distance(logits, see(cold=True).look(user("What?", noise(1)))[1]) < 0.05


def test_replies_about_different_images_are_computed_side_by_side(see):
    rig = see()
    ids = [rig.begin(user("What?", noise(seed))) for seed in (1, 2)]
    rig.run()
    alone = [see(cold=True).look(user("What?", noise(seed)))[0] for seed in (1, 2)]
    assert [rig.pieces[id_][-1].message.content for id_ in ids] == [reply.message.content for reply in alone]


@pytest.mark.parametrize("see", ["plain"], indirect=True)
def test_a_tools_result_may_hold_an_image_and_text_cannot_pose_as_one(see):
    speaker = see().speaker
    called = Message(role="assistant", calls=(ToolCall(id="a", name="read_file", arguments={}),))
    result = Message(role="tool", call_id="a", content="\udffc00000040\udffd", images=(noise(1),))
    prompt = speaker.begin(ChatRequest(messages=(user("Look."), called, result)), 1024).prompt
    assert (len(image_starts(prompt)), sum(token >= IMAGE for token in prompt)) == (1, 90)


def test_a_model_with_no_projector_refuses_an_image(tiny, tmp_path):
    rig = Rig(tiny["plain"], tmp_path)
    with pytest.raises(UsageError, match="give it a `projector`"):
        Speaker(rig.loaded.model, ModelConfig(path=tiny["plain"])).count(ChatRequest(messages=(user("?", noise(1)),)))
    rig.loaded.resources.close()


def test_a_shared_prefix_never_ends_inside_an_image():
    tokens = [1, 2, *image_tokens(b"a", 6, 3), 3]
    assert [common_length(tokens[:length], tokens) for length in (2, 5, 8)] == [2, 2, 8]
    assert position_after(tokens, 9) == 6


def test_a_photo_is_turned_upright():
    (exif := PIL.Image.Exif())[0x0112] = 6
    assert read_pixels(encoded(PIL.Image.new("RGB", (80, 40)), "JPEG", exif=exif))[:2] == (40, 80)


@pytest.mark.parametrize(
    ("mode", "colour", "format", "level"),
    [("RGBA", (0, 0, 0, 0), "PNG", 255), ("I;16", 100 * 256, "PNG", 100), ("L", 9, "GIF", 9), ("CMYK", 0, "JPEG", 255)],
)
def test_any_kind_of_pixel_becomes_what_a_person_would_see(mode, colour, format, level):
    assert set(read_pixels(encoded(PIL.Image.new(mode, (40, 40), colour), format))[2]) == {level}


@pytest.mark.parametrize("content", [b"", b"%PDF-1.7", noise(1).content[:500]], ids=["empty", "a PDF", "cut short"])
def test_what_is_no_whole_image_is_refused(content):
    with pytest.raises(UsageError, match="damaged, or is none of PNG"):
        read_pixels(Image.of("image/png", content))


def test_too_many_pixels_are_refused_from_the_header():
    header = bytearray(encoded(PIL.Image.new("RGB", (1, 1)), "BMP").content)
    header[18:26] = (20_000).to_bytes(4, "little") * 2
    with pytest.raises(TooLargeError, match="250 million pixels"):
        read_pixels(Image.of("image/bmp", bytes(header)))


def test_a_phones_photo_is_made_as_small_as_a_tool_would_show_it():
    PIL.Image.new("RGB", (4032, 3024)).save(photo := io.BytesIO(), "JPEG")
    assert read_pixels(Image.of("image/jpeg", photo.getvalue()))[:2] == (1536, 1152)

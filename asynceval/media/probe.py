"""What a source's headers say."""

from asynceval.core.framing import VideoInfo
from asynceval.core.question import Source
from asynceval.media.container import open_container, video_stream
from asynceval.media.footage import Film, ImageFolder, first_frame, stated_duration
from asynceval.media.pictures import Canvas
from asynceval.media.sources import is_folder


def read_info(source: Source) -> VideoInfo:
    if is_folder(source):
        return _folder_info(ImageFolder(source))
    with open_container(source) as container:
        stream = video_stream(container)
        width, height = Canvas.of(stream).size(first_frame(container, stream))
        duration, frames = stated_duration(container, stream), stream.frames
        audio, size = any(track.codec_context for track in container.streams.audio), container.size or 0
    if duration is None:
        with open_container(source) as container:
            film = Film(source, container)
            duration, frames = film.duration, len(film.times)
    return VideoInfo(
        width=width, height=height, duration=duration, fps=frames / duration, audio=audio, size=size
    )


def _folder_info(folder: ImageFolder) -> VideoInfo:
    width, height = folder.size
    size = sum(path.stat().st_size for path in folder.files)
    return VideoInfo(
        width=width, height=height, duration=folder.duration, fps=folder.fps, audio=False, size=size
    )

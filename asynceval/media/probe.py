"""What a source's headers say."""

from asynceval.core.framing import VideoInfo
from asynceval.core.question import Source
from asynceval.media.container import is_image, open_container, video_stream
from asynceval.media.footage import ImageFolder, Still, first_frame, stated_duration, with_footage
from asynceval.media.pictures import Canvas
from asynceval.media.sources import is_folder


def read_info(source: Source) -> VideoInfo:
    if is_folder(source):
        return _folder_info(ImageFolder(source))
    with open_container(source) as container:
        size = container.size or 0
        if is_image(container):
            width, height = Still(container).size
            return VideoInfo(width=width, height=height, duration=0, fps=0, audio=False, size=size)
        stream = video_stream(container)
        width, height = Canvas.of(stream).size(first_frame(container, stream))
        duration, frames = stated_duration(container, stream), stream.frames
        audio = any(track.codec_context for track in container.streams.audio)
    if duration is None:
        duration, frames = with_footage(source, lambda footage: (footage.duration, len(footage.times)))
    return VideoInfo(
        width=width, height=height, duration=duration, fps=frames / duration, audio=audio, size=size
    )


def _folder_info(folder: ImageFolder) -> VideoInfo:
    width, height = folder.size
    size = sum(path.stat().st_size for path in folder.files)
    return VideoInfo(
        width=width, height=height, duration=folder.duration, fps=folder.fps, audio=False, size=size
    )

"""A layout in a module of its own, so that workers can import it."""

from vidprep.corpus.layout import Layout


class Halves(Layout):
    """A layout that no code in vidprep knows."""

    name = "halves"

    def spans(self, segment, duration, offset):
        return [(0.0, duration / 2), (duration / 2, duration)]

    def output_name(self, base, span):
        return f"{base}/{'second' if span[0] else 'first'}.mp4"

    def produced(self, record):
        return record.span is not None

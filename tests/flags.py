"""Command lines that tests put together from several parts."""


def last_wins(*arguments):
    """Of each --name=value only the last, as the command refuses two values for one flag."""
    last = {text.partition("=")[0]: i for i, text in enumerate(arguments) if text.startswith("--")}
    return [text for i, text in enumerate(arguments) if last.get(text.partition("=")[0], i) == i]

"""All that decides a recording's samples, as a key for the cache."""

import shlex
import shutil
import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from evalkit.audio import Source, split_location
from evalkit.hashing import HashFiles, digest


def recording_keys(sources: Sequence[Source], hash_files: HashFiles) -> list[str]:
    commands = {source.path: _words(source.path) for source in sources if source.command}
    files = [source.path for source in sources if not source.command]
    files += [word for programs, arguments in commands.values() for word in (*programs, *arguments)]
    hashes = dict(zip(files, hash_files(files), strict=True))
    keys = []
    for source in sources:
        if source.command:
            programs, arguments = ([hashes[word] for word in words] for words in commands[source.path])
            # What a command gives is never reused if it names no file.
            content = programs + arguments if any(arguments) else [uuid.uuid4().hex]
            way_in = source.path
        else:
            content = [hashes[source.path]]
            way_in = split_location(source.path)[1]
        samples = ("samples",) if source.in_samples else ()
        keys.append(digest((content, way_in, source.channel, source.start, source.end, source.raw, *samples)))
    return keys


def _words(command: str) -> tuple[list[str], list[str]]:
    """The programs or scripts of a shell pipeline, and the words that could be their input files."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    programs = []
    arguments = []
    starts_a_program = True
    with suppress(ValueError):  # the shell will refuse it too
        for word in lexer:
            if starts_a_program and "=" not in word:
                programs.append(_program(word))
            else:
                arguments += [word, word.rpartition("=")[2]]
            starts_a_program = word in ("|", ";", "&&", "||", "(") or (starts_a_program and "=" in word)
    return programs, arguments


@cache
def _program(word: str) -> str:
    return shutil.which(word) or word

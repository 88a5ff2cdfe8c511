"""Refuses a protocol file that refers to a corpus, set, role or condition that does not exist."""

from collections.abc import Collection, Iterable

from evalkit.components import Trainable
from evalkit.components.registry import installed
from evalkit.errors import InputError, suggest
from evalkit.protocol.schema import ConditionSpec, ProtocolSpec


def check_names(spec: ProtocolSpec, file: str) -> None:
    classes = [entry.item for entry in installed().entries.values() if isinstance(entry.item, type)]
    roles = {role for each in classes if issubclass(each, Trainable) for role in each.roles}
    sections = {f"{file}: conditions.{name}": each for name, each in spec.conditions.items()}
    with_roles: dict[str, ProtocolSpec | ConditionSpec] = {file: spec, **sections}
    for where, section in with_roles.items():
        require_known(section.roles, roles, f"{where}: roles", "data role")
        require_known(section.roles.values(), spec.all_sets, f"{where}: roles", "set")
        require_known(section.allow_leakage, [*spec.all_sets, *spec.conditions], f"{where}: allow_leakage", "set")
    for name, (where, condition) in zip(spec.conditions, sections.items(), strict=True):
        require_known(condition.corpus, spec.corpora, where, "corpus")
        if condition.calibrate_on == name:
            raise InputError(f"{where}: calibrate_on must name another condition.")
        if condition.calibrate_on is not None:
            require_known([condition.calibrate_on], spec.conditions, f"{where}: calibrate_on", "condition")
    for name, each in spec.all_sets.items():
        require_known(each.corpus, spec.corpora, f"{file}: set '{name}'", "corpus")
        require_known(each.without_speakers_of, spec.conditions, f"{file}: set '{name}'", "condition")


def require_known(names: Iterable[str], known: Collection[str], where: str, kind: str) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"{where}: there is no {kind} called '{name}'. {suggest(name, known)}")

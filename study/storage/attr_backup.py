"""A copy of a study's system attributes that survives optuna-dashboard's Rename.

Rename copies only trials and user attributes. The attributes are too large to show in Optuna's
tools, so the copy is a row of a separate table, and one user attribute holds the row's digest.
"""

import json
from typing import Any

from optuna import Study
from optuna.storages import RDBStorage
from sqlalchemy import Column, MetaData, String, Table, Text, inspect

from quickstudy.study.output_files import compute_digest

BACKUP_ATTR = "quickstudy_backup"
_BACKUPS = Table(
    "quickstudy_backups",
    MetaData(),
    Column("digest", String(64), primary_key=True),
    Column("attrs_json", Text),
)


def write_backup(database: RDBStorage, study: Study, attrs: dict[str, Any]) -> None:
    """Store `attrs` for `study`. The caller holds the database-wide lock."""
    attrs_json = json.dumps(attrs)
    digest = compute_digest(attrs_json.encode())
    with database.engine.begin() as connection:
        _BACKUPS.create(connection, checkfirst=True)
        connection.execute(_BACKUPS.delete().where(_BACKUPS.c.digest == digest))
        connection.execute(_BACKUPS.insert().values(digest=digest, attrs_json=attrs_json))
    study.set_user_attr(BACKUP_ATTR, digest)
    delete_unused_backups(database)


def read_backup(database: RDBStorage, study: Study) -> dict[str, Any]:
    if not (digest := study.user_attrs.get(BACKUP_ATTR)) or not _has_table(database):
        return {}
    with database.engine.connect() as connection:
        row = connection.execute(_BACKUPS.select().where(_BACKUPS.c.digest == digest)).first()
    return json.loads(row.attrs_json) if row else {}


def delete_unused_backups(database: RDBStorage) -> None:
    """Delete the rows that no study refers to. The caller holds the database-wide lock."""
    if _has_table(database):
        used = [study.user_attrs.get(BACKUP_ATTR, "") for study in database.get_all_studies()]
        with database.engine.begin() as connection:
            connection.execute(_BACKUPS.delete().where(_BACKUPS.c.digest.not_in(used)))


def _has_table(database: RDBStorage) -> bool:
    return inspect(database.engine).has_table(_BACKUPS.name)

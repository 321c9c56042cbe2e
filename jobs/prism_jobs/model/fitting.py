"""A pool's encoder, as the Ensemble's privacy settings allow it."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from prism_core.resources.privacy import Privacy
from prism_jobs.claims.table import Row
from prism_jobs.model.encoding import Encoder
from prism_jobs.model.rare_codes import Listed, frequent, generalised
from prism_jobs.model.vocabulary import build_tokenizer, public_tokenizer

PUBLIC_ROW_TOKENS = {"cell": 24, "subword": 128}


def fitted_encoder(
    histories: Sequence[list[Row]], vocabulary: str, base: Path | None, context: int, privacy: Privacy
) -> Encoder:
    listed, min_patients = None, privacy.min_patients
    if privacy.generalise:
        listed, min_patients = frequent(histories, min_patients, set(privacy.keep)), 1
        shown = cache(partial(generalised, listed=listed))
        histories = [[Row(*row[:3], shown(row.event)) for row in rows] for rows in histories]
    encoder = Encoder(build_tokenizer(histories, vocabulary, base, min_patients, set(privacy.keep)), context, 0, listed)
    encoder.fit_to(histories)
    return encoder


def public_encoder(public: Listed, vocabulary: str, base: Path | None, context: int, privacy: Privacy) -> Encoder:
    listed = {code: code for code in privacy.keep} | dict(public)
    return Encoder(public_tokenizer(listed, vocabulary, base), context, PUBLIC_ROW_TOKENS[vocabulary], listed)

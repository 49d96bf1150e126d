"""What is on the sky: the kinds of object, how common each is, and what lenses are like."""

from dataclasses import dataclass, field, replace

LENS_KINDS = ("lens", "lensed_quasar")

# Shares among the non-lenses. Those that mimic lenses are far more common here than on the sky.
IMPOSTOR_SHARES = {
    "elliptical": 0.22,
    "companions": 0.14,
    "spiral": 0.21,
    "ring": 0.04,
    "merger": 0.06,
    "edge_on": 0.05,
    "irregular": 0.09,
    "faint": 0.11,
    "star": 0.06,
    "artefact": 0.02,
}
# The instrument sets the share of compact disks, which only seeing makes impostors. Stored networks
# name kinds by their places here, so a new one goes last.
KINDS = (*LENS_KINDS, *IMPOSTOR_SHARES, "compact_disk", "knot", "star_pair")
_IMPOSTORS = KINDS[len(LENS_KINDS) :]


@dataclass(frozen=True)
class Population:
    """`lens_fraction` is 1 for lenses only and 0 for none."""

    lens_fraction: float = 0.45
    quasar_fraction: float = 0.05
    # The share of lensed quasars that outshine their lens, as those of shallow surveys do.
    bright_quasar_share: float = 0.0
    # Where there are pictures of real galaxies, the share of early types and disks that use them.
    picture_share: float = 0.0
    impostor_shares: dict[str, float] = field(default_factory=lambda: dict(IMPOSTOR_SHARES))
    theta_e_median_arcsec: float = 1.25
    # Group-scale lenses, whose radii reach the edge of the stamp.
    wide_fraction: float = 0.15
    # If set, radii are log-uniform in this range instead, as far as the stamp holds them.
    theta_e_range_arcsec: tuple[float, float] | None = None
    source_r_eff_arcsec: float = 0.19
    source_mag: float = 24.6
    # Over 1, sources lie further off the axis, and more lenses show just one short arc.
    source_offset: float = 1.0
    # The share of the widest lenses that show one arc, as the flat core of a group's halo makes.
    single_arc_share: float = 0.0
    clump_flux_fraction: float = 0.3
    neighbours_per_arcmin2: float = 60.0
    # A galaxy's light is never smooth to better than this, so fainter arcs on it cannot be told.
    least_contrast: float = 0.08

    def __post_init__(self) -> None:
        if not 0 <= self.lens_fraction <= 1:
            raise ValueError(f"lens_fraction must be from 0 to 1, got {self.lens_fraction}")
        if unknown := set(self.impostor_shares) - set(_IMPOSTORS):
            raise ValueError(f"unknown kinds {sorted(unknown)}; known: {list(_IMPOSTORS)}")

    def shares(self) -> list[float]:
        """The probability of each of `KINDS`."""
        quasars = self.lens_fraction * self.quasar_fraction
        each = (1 - self.lens_fraction) / sum(self.impostor_shares.values())
        impostors = [each * self.impostor_shares.get(kind, 0.0) for kind in _IMPOSTORS]
        return [self.lens_fraction - quasars, quasars, *impostors]

    def with_more(self, *kinds: str, times: float = 1.5) -> Population:
        """The same, with these impostors more common."""
        shares = {k: v * (times if k in kinds else 1) for k, v in self.impostor_shares.items()}
        return replace(self, impostor_shares=shares)


# One for each member of a committee, so that they make different mistakes.
MEMBER_POPULATIONS = (
    Population(source_r_eff_arcsec=0.14, clump_flux_fraction=0.45, least_contrast=0.04).with_more(
        "companions"
    ),
    Population(source_r_eff_arcsec=0.3, clump_flux_fraction=0.25, least_contrast=0.05).with_more(
        "spiral", "ring"
    ),
    Population(theta_e_median_arcsec=1.5, wide_fraction=0.3, source_offset=1.25).with_more(
        "merger", "edge_on"
    ),
    Population(theta_e_median_arcsec=1.05, source_mag=24.2).with_more("irregular", "star"),
    Population(
        source_mag=24.9, source_offset=1.15, neighbours_per_arcmin2=80.0, least_contrast=0.05
    ).with_more("elliptical"),
)

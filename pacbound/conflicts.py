"""Options that contradict each other."""

from pathlib import Path

from pacbound.format import evaluation
from pacbound.format.data.tokenizers import BYTES
from pacbound.format.hub.loading import is_causal
from pacbound.format.loss_groups import OF_CHANCES
from pacbound.format.names import ENSEMBLE, GPT, check_name, is_built_in, is_hub
from pacbound.format.support.errors import InputError
from pacbound.guards import leaks
from pacbound.priors.options import PriorOptions
from pacbound.priors.pretrained import source_of
from pacbound.settings import USUAL_CONTEXT, Settings, flag, refuse_first


def completed(settings: Settings) -> Settings:
    """With a language model's defaults. A causal model with adapters or unchanged, and no label named, is one too."""
    model = settings.model
    tuned = (
        settings.tune in ("lora", "none")
        and not (settings.loss or settings.label)
        and is_hub(model)
        and is_causal(model)
    )
    if not (tuned or settings.loss == "bits-per-token"):
        return settings
    own = (
        {"tune": settings.tune or "lora"}
        if is_hub(model)
        else {"model": model or GPT, "tokenizer": settings.tokenizer or BYTES}
    )
    return settings.but(loss="bits-per-token", context=settings.context or USUAL_CONTEXT, **own)


def _loss_conflicts(settings: Settings, prior: PriorOptions) -> list[tuple[object, str]]:
    language, model = settings.loss == "bits-per-token", settings.model
    unused = ["teacher", "bottleneck"] * (settings.loss not in (None, "zero-one"))
    unused += ["prior_fraction", "prior_weights", "resolution"] * language
    return [
        *settings.loss_conflicts(),
        *((getattr(settings, name), f"{flag(name)} does not go with --loss {settings.loss}.") for name in unused),
        (settings.quantizer == "tree" and unused, "--quantizer tree is for the rate of errors. Use lattice."),
        (language and (is_built_in(model) or model == ENSEMBLE), f"{model} is not a language model. Use {GPT}."),
        (model == GPT and not language, f"{GPT} is a language model, so its loss is bits-per-token."),
        (prior.kind == "causal-hub" and settings.tokenizer, f"{model} has its own tokenizer. Leave out --tokenizer."),
        (
            prior.kind == "causal-hub" and settings.tune not in ("lora", "none"),
            "Tune a language model with lora, or none.",
        ),
        (
            language and not is_hub(model) and settings.pretrained_on,
            "A pretrained language model is named as hf:NAME or hf:FOLDER.",
        ),
        (
            settings.loss in OF_CHANCES and prior.kind in ("weights", "hub") and settings.tune == "none",
            f"For the --loss {settings.loss} of a model as it is deployed, use `certify`.",
        ),
        (
            settings.for_numbers and (prior.kind in ("weights", "split") or settings.tune == "none"),
            "For regression with a model that is trained on other rows, use `certify`.",
        ),
    ]


def check_settings(settings: Settings) -> None:
    """Refuse options that contradict each other, before anything is read."""
    check_name(model := settings.model)
    prior = settings.only(PriorOptions)
    transfer = prior.is_transfer
    from_hub, with_prior = is_hub(model), transfer or settings.prior_fraction is not None
    conflicts = [
        *_loss_conflicts(settings, prior),
        (transfer and model is None, "Pretrained weights need the --model that they belong to."),
        (model == ENSEMBLE and not settings.prior_fraction, "ensemble is fitted on a split. Give --prior-fraction."),
        (
            prior.kind == "fitted"
            and (settings.tune not in (None, "none") or settings.resolution or settings.bottleneck),
            f"With --prior-fraction, {model} takes no --tune, --resolution or --bottleneck.",
        ),
        (
            transfer and settings.prior_fraction,
            "--prior-fraction trains its own prior, so it takes no pretrained weights.",
        ),
        (
            str(model).startswith("timm:") and transfer and not from_hub and not settings.prior_weights,
            f"{model} is an architecture alone. Name its weights with their tag, as in timm:resnet18.a1_in1k.",
        ),
        (settings.descriptions and not from_hub, "--descriptions needs an hf: model with a text side."),
        (from_hub and settings.prior_weights, f"{model} brings its own weights. Leave out --prior-weights."),
        (
            settings.pretrained_on is not None and is_built_in(model) and not settings.prior_weights,
            "--pretrained-on describes weights, and a built-in model has none. Give them with --prior-weights.",
        ),
        (
            settings.resolution and (not from_hub or settings.tune == "none"),
            "--resolution is for tuning hf: and timm: models.",
        ),
        (isinstance(settings.teacher, Path) and model is None, "--teacher holds weights for a --model. Name that too."),
        (
            settings.bottleneck and not settings.prior_fraction,
            "--bottleneck is fitted on a prior split. Give --prior-fraction.",
        ),
        (settings.levels and settings.quantizer == "tree", "--quantizer tree has no codebook. Leave out --levels."),
        (
            settings.step and settings.quantizer != "lattice" and (settings.levels or settings.quantizer),
            "--step belongs to --quantizer lattice, and --levels to kmeans and uniform. Give one of them.",
        ),
        (
            settings.model_options and prior.kind not in ("seeded", "tokenizer"),
            "This model has no options. --model-options is for a built-in model from scratch.",
        ),
        *(
            (not allowed and getattr(settings, name), f"{flag(name)} needs {needed}.")
            for name, allowed, needed in (
                ("tune", with_prior, "a prior: pretrained weights with --pretrained-on, or --prior-fraction"),
                ("class_weight", settings.prior_fraction, "--prior-fraction"),
                ("prior_epochs", settings.prior_fraction, "--prior-fraction"),
            )
        ),
    ]
    refuse_first(conflicts)
    if (transfer or from_hub) and not source_of(prior):
        raise InputError(
            "Weights that have seen the certified examples give a false bound, so name the data that these were "
            f"trained on with --pretrained-on. {leaks.WAY_OUT}"
        )
    evaluation.choose_device(settings.device)

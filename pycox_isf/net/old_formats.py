"""Nets of file formats 1 and 2, which held the head's parts themselves, with H as `head`."""

import torch

from .isf_head import ISFHead


def migrate_weights(state: dict, prefix: str, head: ISFHead) -> None:
    """Bring a `state_dict` to today's keys, in place. It is about to be loaded into `head`."""
    if prefix + "_extra_state" not in state:
        return
    own = prefix + "head."
    head._lay(state.pop(prefix + "_extra_state").cpu().numpy())
    for old, new in ("head.", "hazard."), ("time_code.", "time_code."):
        keys = [key for key in state if key.startswith(prefix + old)]
        state.update({own + new + key.removeprefix(prefix + old): state.pop(key) for key in keys})
    for name, tensor in [*head.named_buffers(recurse=False), ("bias", head.bias)]:
        state[own + name] = state.pop(prefix + name, tensor).expand_as(tensor)
    state[own + "heaps"] = torch.zeros_like(head.heaps)


def migrate_pickle(state: dict) -> dict:
    """The attributes of an unpickled `ISFNet`, as today's."""
    if "_cuts" not in state:
        return state
    modules = state["_modules"]
    width = state.pop("width")
    head = ISFHead(
        width,
        None,
        state.pop("causes"),
        per_cause=None,
        width=width,
        hazard=modules["head"],
        time_code=modules.pop("time_code"),
        gain=state.pop("gain"),
        finds_baseline=state.pop("finds_baseline", True),
    )
    head.bias = state["_parameters"].pop("bias")
    head.to(head.bias)._lay(state.pop("_cuts").numpy())
    if (baseline := state["_buffers"].get("baseline")) is not None:
        head.baseline = baseline.expand(head.causes, -1).clone()
    head.training = state["training"]
    modules["head"] = head
    return state | {"_buffers": {}}

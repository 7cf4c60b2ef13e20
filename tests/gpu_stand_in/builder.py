"""TensorRT's builder."""

import json
from types import SimpleNamespace

import onnx
import tensorrt_rtx

from emg2speech_engines.operators import DOMAIN
from tests.gpu_stand_in.runtime import ERROR


class Network:
    """Its only layers are the plugins."""

    model = None
    num_layers = 0

    @property
    def num_inputs(self):
        return len(self.model.graph.input)

    def get_input(self, index):
        value = self.model.graph.input[index]
        return SimpleNamespace(name=value.name, shape=[d.dim_value or -1 for d in value.type.tensor_type.shape.dim])

    def get_layer(self, index):
        return SimpleNamespace(type=tensorrt_rtx.LayerType.PLUGIN_V3)


class OnnxParser:
    def __init__(self, gpu, network, logger):
        self._gpu = gpu
        self._network = network

    def parse(self, model):
        parsed = self._network.model = onnx.load_from_string(model)
        functions = {function.name for function in parsed.functions}
        self._network.num_layers = sum(n.domain == DOMAIN and n.op_type not in functions for n in parsed.graph.node)
        return not (self._network.num_layers and self._gpu.machine.rejects_plugins)

    def get_error(self, index):
        return "In node 7 (importFallbackPluginImporter):\n  UNSUPPORTED_NODE: Plugin not found"


class Config:
    def __init__(self):
        self.flags = {tensorrt_rtx.BuilderFlag.TF32}
        self.set_flag = self.flags.add
        self.clear_flag = self.flags.remove
        self.profiles = []
        self.add_optimization_profile = self.profiles.append
        self.capability = None

    def set_compute_capability(self, capability, index):
        self.capability = int(capability.name.removeprefix("SM"))


class Profile(dict):
    def set_shape(self, name, least, usual, most):
        assert least <= usual <= most
        self[name] = (least, usual, most)


class Builder:
    create_builder_config = Config
    create_optimization_profile = Profile

    def __init__(self, gpu, library, logger):
        self._gpu = gpu
        self._library = library
        self._logger = logger

    def create_network(self, flags):
        return Network()

    def build_serialized_network(self, network, config):
        machine = self._gpu.machine
        if self._library in machine.build_errors:
            self._logger.log(ERROR, machine.build_errors[self._library])
            return self._logger.log(ERROR, "Error Code 2: Internal Error (Assertion engine != nullptr failed)")
        model = network.model
        launches = []
        if network.num_layers:
            from tests.gpu_stand_in.plugins import launches_in

            try:
                launches = launches_in(model, config.profiles)
            except AssertionError:
                raise
            except Exception:  # TensorRT prints what a plugin raises, and logs something general.
                return self._logger.log(ERROR, "Error Code 10: Could not find any implementation for node")
        facts = {
            "library": self._library,
            "made_for": [*machine.identity(self._library), config.capability or machine.capability],
            "half": any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in model.graph.initializer),
            "user_allocation": tensorrt_rtx.BuilderFlag.REQUIRE_USER_ALLOCATION in config.flags,
            "profiles": config.profiles,
            "launches": launches,
        }
        return json.dumps(facts).encode() + b"\n" + model.SerializeToString()

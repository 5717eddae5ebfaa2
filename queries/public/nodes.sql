-- One row per ONNX node of each engine: the model's nodes or, without a model, those that names and metadata give.
--   engine     the engine's number
--   node       its name; one without is node_of_<its first output>
--   op_type    its operator; NULL if there is no model and its name does not say
--   module     its name up to the last slash
--   position   its place in the model
--   is_plugin  whether a TensorRT plugin carries it out
-- needs: node_rows
SELECT engine, node, op_type, module, position, is_plugin FROM node_rows

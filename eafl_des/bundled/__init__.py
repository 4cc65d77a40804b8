"""The bundled scenarios and studies. They ship in the wheel as eafl_des.bundled."""

// What each rig's screen opens on. Layers are named in layers.py, and plots in plots.py.
// Any other product is offered as it is, unless it matches `notLayers`.

export const RIGS = {
  psoct: {
    title: "PS-OCT",
    notLayers: /^(local_jones|compo.*)$/,
    plots: ["spectrum", "a_line"],
    layouts: {
      Overview: ["intensity", "entropy", "retardation+intensity", "optic_axis+intensity"],
      Maps: ["retardation", "entropy", "optic_axis", "dopu"],
      Paper: ["intensity", "attenuation", "retardation+attenuation", "entropy+attenuation"],
      Align: ["intensity", "raw_H"],
      Volume: ["intensity", "en_face"],
    },
  },
  oct: {
    title: "OCT",
    notLayers: /^(field|rank)$/,
    plots: ["spectrum", "a_line"],
    layouts: {
      Overview: ["intensity", "ballistic"],
      Attenuation: ["intensity", "attenuation"],
      Align: ["intensity", "raw"],
      Volume: ["intensity", "en_face"],
    },
  },
  lctf: {
    title: "Spectropolarimeter",
    notLayers: /^estimated_stokes$/,
    plots: ["histogram", "stokes_spectrum", "s0_spectrum"],
    layouts: {
      Overview: ["s0", "dop", "aolp+dolp", "raw", "dolp", "s3"],
      Stokes: ["s0", "s1", "s2", "s3"],
      Align: ["raw"],
    },
  },
  underwater: {
    title: "Underwater",
    plots: ["histogram", "before_and_after"],
    layouts: {
      "Before and after": ["s0", "descattered"],
      Overview: ["s0", "descattered", "backscatter", "dolp"],
      Polarization: ["s0", "dolp", "aolp", "aolp+dolp"],
      Align: ["raw"],
    },
  },
};

export const PLOT_TITLES = {
  spectrum: "Raw spectrum",
  a_line: "A-line",
  histogram: "Camera histogram",
  stokes_spectrum: "Stokes spectrum",
  s0_spectrum: "Intensity spectrum",
  before_and_after: "Row profile",
};

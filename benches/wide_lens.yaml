# A made-up wide lens, for the benchmarks.
image_width: 1936
image_height: 1216
camera_matrix: {rows: 3, cols: 3, data: [1100.0, 0.0, 971.3, 0.0, 1102.0, 603.8, 0.0, 0.0, 1.0]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.31, 0.11, 0.0006, -0.0004, -0.018]}
rectification_matrix: {rows: 3, cols: 3, data: [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0]}
projection_matrix: {rows: 3, cols: 4, data: [800.0, 0.0, 970.0, 0.0, 0.0, 985.0, 602.0, 0.0, 0.0, 0.0, 1.0, 0.0]}

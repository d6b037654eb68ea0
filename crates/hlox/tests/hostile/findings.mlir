// Refused: 2^56 multiplications
func.func @main(%x: tensor<3x8388607x8388607xi8>, %y: tensor<8388607x262143xi8>) -> tensor<3x8388607x262143xi8> {
  %0 = stablehlo.dot_general %x, %y, contracting_dims = [2] x [0]
    : (tensor<3x8388607x8388607xi8>, tensor<8388607x262143xi8>) -> tensor<3x8388607x262143xi8>
  return %0 : tensor<3x8388607x262143xi8>
}

// -----
// Planning for a GPU looks for an even cut of the depth.
// Refused: too large for a GPU
func.func @main(%x: tensor<3x3x562949953421313xf16>, %y: tensor<562949953421313x6xf16>) -> tensor<3x3x6xf16> {
  %0 = stablehlo.dot_general %x, %y, contracting_dims = [2] x [0]
    : (tensor<3x3x562949953421313xf16>, tensor<562949953421313x6xf16>) -> tensor<3x3x6xf16>
  return %0 : tensor<3x3x6xf16>
}

// -----
// Refused: must be finite
func.func @main(%x: tensor<f64>) -> tensor<f64> {
  %0 = stablehlo.log_plus_one %x {result_accuracy = #stablehlo.result_accuracy<atol = 1.0e999, rtol = 0.0, ulps = 0,
    mode = #stablehlo.result_accuracy_mode<TOLERANCE>>} : tensor<f64>
  return %0 : tensor<f64>
}

// -----
// Refused: does not fit 32 bits
HloModule m
same { ROOT x = f64[] parameter(0) }
ENTRY e {
  x = f64[] parameter(0)
  ROOT y = f64[] call(x), to_apply=same, is_composite=true,
    frontend_attributes={composite.name="a.b",composite.version="72057594037927936"}
}

// -----
// The meshes say that there is one device, and the saved module has no meshes.
HloModule m, frontend_attributes={xla.sdy.meshes={mesh = #sdy.mesh<["a"=1]>}}
ENTRY e {
  x = f64[4] parameter(0)
  ROOT y = f64[4] negate(x), sharding={devices=[131073]<=[131073]}
}

// -----
// Refused: with its padding
func.func @main(%x: tensor<3x112x112xf32>, %zero: tensor<f32>) -> tensor<3x56x56xf32> {
  %0 = "stablehlo.reduce_window"(%x, %zero) <{window_dimensions = array<i64: 1, 2, 2>,
    window_strides = array<i64: 1, 2, 2>,
    padding = dense<[[36028797018963968, -36028797018963968], [0, 0], [0, 0]]> : tensor<3x2xi64>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) : (tensor<3x112x112xf32>, tensor<f32>) -> tensor<3x56x56xf32>
  return %0 : tensor<3x56x56xf32>
}

// -----
// The partial results of so long a window were more than can be counted.
// Refused: too large for a GPU
func.func @main(%x: tensor<3x112x112xf32>, %zero: tensor<f32>) -> tensor<13424036x56x56xf32> {
  %0 = "stablehlo.reduce_window"(%x, %zero) <{window_dimensions = array<i64: 3556769793, 3, 3>,
    window_strides = array<i64: 327681, 2, 2>,
    padding = dense<[[0, 4402358255616], [0, 1], [0, 1]]> : tensor<3x2xi64>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.minimum %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) : (tensor<3x112x112xf32>, tensor<f32>) -> tensor<13424036x56x56xf32>
  return %0 : tensor<13424036x56x56xf32>
}

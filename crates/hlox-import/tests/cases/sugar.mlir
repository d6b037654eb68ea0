// Expected values are from NumPy.

func.func @batch_norm_training() {
  %x0 = stablehlo.constant dense<[[0.0, 0.0], [1.0, 2.0], [-2.0, -1.5]]> : tensor<3x2xf64>
  %x1 = stablehlo.constant dense<[1.5, 2.0]> : tensor<2xf64>
  %x2 = stablehlo.constant dense<[-1.0, -1.0]> : tensor<2xf64>
  %y0, %y1, %y2 = "stablehlo.batch_norm_training"(%x0, %x1, %x2) {epsilon = 0.25 : f32, feature_index = 1 : i64}
    : (tensor<3x2xf64>, tensor<2xf64>, tensor<2xf64>) -> (tensor<3x2xf64>, tensor<2xf64>, tensor<2xf64>)
  check.expect_almost_eq_const %y0, dense<[[-0.6278957962323746, -1.2195285199793806], [0.4884168150705015, 1.4148137197731878], [-2.860521018838127, -3.195285199793807]]> : tensor<3x2xf64> {tolerance = 1.0e-12 : f64}
  check.expect_almost_eq_const %y1, dense<[-0.3333333333333333, 0.16666666666666666]> : tensor<2xf64> {tolerance = 1.0e-12 : f64}
  check.expect_almost_eq_const %y2, dense<[1.5555555555555556, 2.0555555555555554]> : tensor<2xf64> {tolerance = 1.0e-12 : f64}
  return
}

// -----

func.func @batch_norm_inference() {
  %x0 = stablehlo.constant dense<[[0.0, 0.0], [1.0, 2.0], [-2.0, -1.5]]> : tensor<3x2xf64>
  %x1 = stablehlo.constant dense<[1.5, 2.0]> : tensor<2xf64>
  %x2 = stablehlo.constant dense<[-1.0, -1.0]> : tensor<2xf64>
  %x3 = stablehlo.constant dense<[-0.3333333333333333, 0.16666666666666666]> : tensor<2xf64>
  %x4 = stablehlo.constant dense<[1.5555555555555556, 2.0555555555555554]> : tensor<2xf64>
  %y0 = "stablehlo.batch_norm_inference"(%x0, %x1, %x2, %x3, %x4) {epsilon = 0.25 : f32, feature_index = 1 : i64}
    : (tensor<3x2xf64>, tensor<2xf64>, tensor<2xf64>, tensor<2xf64>, tensor<2xf64>) -> (tensor<3x2xf64>)
  check.expect_almost_eq_const %y0, dense<[[-0.6278957962323746, -1.2195285199793806], [0.4884168150705015, 1.4148137197731878], [-2.860521018838127, -3.195285199793807]]> : tensor<3x2xf64> {tolerance = 1.0e-12 : f64}
  return
}

// -----

func.func @batch_norm_grad() {
  %x0 = stablehlo.constant dense<[[0.0, 0.0], [1.0, 2.0], [-2.0, -1.5]]> : tensor<3x2xf64>
  %x1 = stablehlo.constant dense<[1.5, 2.0]> : tensor<2xf64>
  %x2 = stablehlo.constant dense<[-0.3333333333333333, 0.16666666666666666]> : tensor<2xf64>
  %x3 = stablehlo.constant dense<[1.5555555555555556, 2.0555555555555554]> : tensor<2xf64>
  %x4 = stablehlo.constant dense<[[1.5, -0.5], [-1.0, 1.5], [-1.0, -0.5]]> : tensor<3x2xf64>
  %y0, %y1, %y2 = "stablehlo.batch_norm_grad"(%x0, %x1, %x2, %x3, %x4) {epsilon = 0.25 : f32, feature_index = 1 : i64}
    : (tensor<3x2xf64>, tensor<2xf64>, tensor<2xf64>, tensor<2xf64>, tensor<3x2xf64>) -> (tensor<3x2xf64>, tensor<2xf64>, tensor<2xf64>)
  check.expect_almost_eq_const %y0, dense<[[1.8032742182584922, -0.7617375151091765], [-1.1592477117376023, 0.4760859469432353], [-0.6440265065208901, 0.28565156816594106]]> : tensor<3x2xf64> {tolerance = 1.0e-12 : f64}
  check.expect_almost_eq_const %y1, dense<[0.6201736729460423, 2.414813719773188]> : tensor<2xf64> {tolerance = 1.0e-12 : f64}
  check.expect_almost_eq_const %y2, dense<[-0.5, 0.5]> : tensor<2xf64> {tolerance = 1.0e-12 : f64}
  return
}

// -----

func.func @dot() {
  %x0 = stablehlo.constant dense<[[1, 0, -4], [-4, 3, 2]]> : tensor<2x3xi64>
  %x1 = stablehlo.constant dense<[[3, 0], [3, -2], [0, 3]]> : tensor<3x2xi64>
  %y0 = "stablehlo.dot"(%x0, %x1)
    : (tensor<2x3xi64>, tensor<3x2xi64>) -> (tensor<2x2xi64>)
  check.expect_eq_const %y0, dense<[[3, -12], [-3, 0]]> : tensor<2x2xi64>
  return
}

// -----

func.func @dot_of_vectors() {
  %x0 = stablehlo.constant dense<[1, 0, -4]> : tensor<3xi64>
  %x1 = stablehlo.constant dense<[-4, 3, 2]> : tensor<3xi64>
  %y0 = "stablehlo.dot"(%x0, %x1)
    : (tensor<3xi64>, tensor<3xi64>) -> (tensor<i64>)
  check.expect_eq_const %y0, dense<-12> : tensor<i64>
  return
}

// -----

func.func @broadcast() {
  %x0 = stablehlo.constant dense<[1, 0, -4]> : tensor<3xi64>
  %y0 = "stablehlo.broadcast"(%x0) {broadcast_sizes = array<i64: 2>}
    : (tensor<3xi64>) -> (tensor<2x3xi64>)
  check.expect_eq_const %y0, dense<[[1, 0, -4], [1, 0, -4]]> : tensor<2x3xi64>
  return
}

// -----

func.func @einsum() {
  %x0 = stablehlo.constant dense<[[[[-3, -2], [-3, 0], [4, -3]], [[-1, -1], [4, -3], [0, -2]]], [[[-4, 2], [-4, -2], [0, 0]], [[-3, 4], [2, 4], [-4, 2]]]]> : tensor<2x2x3x2xi64>
  %x1 = stablehlo.constant dense<[[[-2, 0], [4, -2]], [[2, -3], [-2, 4]], [[-1, 0], [-2, -3]]]> : tensor<3x2x2xi64>
  %y0 = "stablehlo.einsum"(%x0, %x1) {einsum_config = "abcd,cbe->eba"}
    : (tensor<2x2x3x2xi64>, tensor<3x2x2xi64>) -> (tensor<2x2x2xi64>)
  check.expect_eq_const %y0, dense<[[[3, -8], [-6, -4]], [[9, 18], [14, 28]]]> : tensor<2x2x2xi64>
  return
}

// -----

func.func @unary_einsum() {
  %x0 = stablehlo.constant dense<[[[-2, 0], [4, -2]], [[2, -3], [-2, 4]], [[-1, 0], [-2, -3]]]> : tensor<3x2x2xi64>
  %y0 = "stablehlo.unary_einsum"(%x0) {einsum_config = "abc->ca"}
    : (tensor<3x2x2xi64>) -> (tensor<2x3xi64>)
  check.expect_eq_const %y0, dense<[[2, 0, -3], [-2, 1, -3]]> : tensor<2x3xi64>
  return
}

// -----

func.func @torch_index_select() {
  %x0 = stablehlo.constant dense<[[[-1, 1], [0, 2], [-1, 1]], [[2, 4], [-1, -4], [2, 0]]]> : tensor<2x3x2xi64>
  %x1 = stablehlo.constant dense<[[2, 0], [1, 1]]> : tensor<2x2xi32>
  %y0 = "stablehlo.torch_index_select"(%x0, %x1) {dim = 1 : i64, batch_dims = 0 : i64}
    : (tensor<2x3x2xi64>, tensor<2x2xi32>) -> (tensor<2x2x2x2xi64>)
  check.expect_eq_const %y0, dense<[[[[-1, 1], [-1, 1]], [[0, 2], [0, 2]]], [[[2, 0], [2, 4]], [[-1, -4], [-1, -4]]]]> : tensor<2x2x2x2xi64>
  return
}

// -----

func.func @batched_torch_index_select() {
  %x0 = stablehlo.constant dense<[[[-1, 1], [0, 2], [-1, 1]], [[2, 4], [-1, -4], [2, 0]]]> : tensor<2x3x2xi64>
  %x1 = stablehlo.constant dense<[[2, 0], [1, 1]]> : tensor<2x2xi32>
  %y0 = "stablehlo.torch_index_select"(%x0, %x1) {dim = 1 : i64, batch_dims = 1 : i64}
    : (tensor<2x3x2xi64>, tensor<2x2xi32>) -> (tensor<2x2x2xi64>)
  check.expect_eq_const %y0, dense<[[[-1, 1], [-1, 1]], [[-1, -4], [-1, -4]]]> : tensor<2x2x2xi64>
  return
}

// -----

func.func @bitcast_splits() {
  %x0 = stablehlo.constant dense<[1.5, -2.25]> : tensor<2xf32>
  %y0 = "stablehlo.bitcast_convert"(%x0)
    : (tensor<2xf32>) -> (tensor<2x4xui8>)
  check.expect_eq_const %y0, dense<[[0, 0, 192, 63], [0, 0, 16, 192]]> : tensor<2x4xui8>
  return
}

// -----

func.func @bitcast_joins() {
  %x0 = stablehlo.constant dense<[[0, 0, 192, 63], [0, 0, 16, 192]]> : tensor<2x4xui8>
  %y0 = "stablehlo.bitcast_convert"(%x0)
    : (tensor<2x4xui8>) -> (tensor<2xf32>)
  check.expect_eq_const %y0, dense<[1.5, -2.25]> : tensor<2xf32>
  return
}

// -----

func.func @bitcast_splits_complex() {
  %x0 = stablehlo.constant dense<[(1.5, -2.0)]> : tensor<1xcomplex<f64>>
  %y0 = "stablehlo.bitcast_convert"(%x0)
    : (tensor<1xcomplex<f64>>) -> (tensor<1x2xcomplex<f32>>)
  check.expect_eq_const %y0, dense<[[(0.0, 1.9375), (0.0, -2.0)]]> : tensor<1x2xcomplex<f32>>
  return
}

// -----

func.func @bitcast_joins_complex() {
  %x0 = stablehlo.constant dense<[[(0.0, 1.9375), (0.0, -2.0)]]> : tensor<1x2xcomplex<f32>>
  %y0 = "stablehlo.bitcast_convert"(%x0)
    : (tensor<1x2xcomplex<f32>>) -> (tensor<1xcomplex<f64>>)
  check.expect_eq_const %y0, dense<[(1.5, -2.0)]> : tensor<1xcomplex<f64>>
  return
}

// -----

func.func @complex_to_bool() {
  %x0 = stablehlo.constant dense<[(0.0, 1.0), (2.0, 0.0)]> : tensor<2xcomplex<f64>>
  %y0 = "stablehlo.convert"(%x0)
    : (tensor<2xcomplex<f64>>) -> (tensor<2xi1>)
  check.expect_eq_const %y0, dense<[false, true]> : tensor<2xi1>
  return
}

// -----

func.func @broadcast_as_numpy() {
  %x0 = stablehlo.constant dense<[[1], [-4]]> : tensor<2x1xi64>
  %x1 = stablehlo.constant dense<[1, 0, -4]> : tensor<3xi64>
  %y0 = "chlo.broadcast_subtract"(%x0, %x1)
    : (tensor<2x1xi64>, tensor<3xi64>) -> (tensor<2x3xi64>)
  check.expect_eq_const %y0, dense<[[0, 1, 5], [-5, -4, 0]]> : tensor<2x3xi64>
  return
}

// -----

func.func @broadcast_along_named_axes() {
  %x0 = stablehlo.constant dense<[[1, 0, -4], [-4, 3, 2]]> : tensor<2x3xi64>
  %x1 = stablehlo.constant dense<[3, 0]> : tensor<2xi64>
  %y0 = "chlo.broadcast_compare"(%x0, %x1) {broadcast_dimensions = array<i64: 0>, comparison_direction = #chlo<comparison_direction LT>}
    : (tensor<2x3xi64>, tensor<2xi64>) -> (tensor<2x3xi1>)
  check.expect_eq_const %y0, dense<[[true, true, true], [true, false, false]]> : tensor<2x3xi1>
  return
}

// -----

func.func @broadcast_select() {
  %x0 = stablehlo.constant dense<[[true], [false]]> : tensor<2x1xi1>
  %x1 = stablehlo.constant dense<[1, 0, -4]> : tensor<3xi64>
  %x2 = stablehlo.constant dense<9> : tensor<i64>
  %y0 = "chlo.broadcast_select"(%x0, %x1, %x2)
    : (tensor<2x1xi1>, tensor<3xi64>, tensor<i64>) -> (tensor<2x3xi64>)
  check.expect_eq_const %y0, dense<[[1, 0, -4], [9, 9, 9]]> : tensor<2x3xi64>
  return
}

// -----

func.func @next_after() {
  %x0 = stablehlo.constant dense<[0.0, 0.0, 1.0, -1.0, 0x7FF0000000000000, 5.0e-324, 2.0]> : tensor<7xf64>
  %x1 = stablehlo.constant dense<[1.0, -1.0, 0.0, 0.0, 0.0, -1.0, 2.0]> : tensor<7xf64>
  %y0 = "chlo.next_after"(%x0, %x1)
    : (tensor<7xf64>, tensor<7xf64>) -> (tensor<7xf64>)
  check.expect_eq_const %y0, dense<[5.0e-324, -5.0e-324, 0.9999999999999999, -0.9999999999999999, 1.7976931348623157e+308, 0.0, 2.0]> : tensor<7xf64>
  return
}

// -----

func.func @mulhi_int64() {
  %x0 = stablehlo.constant dense<[-9223372036854775808, -3, 4611686018427387909]> : tensor<3xi64>
  %x1 = stablehlo.constant dense<[-9223372036854775808, 4611686018427387904, 9223372036854775807]> : tensor<3xi64>
  %y0 = "chlo.mulhi"(%x0, %x1)
    : (tensor<3xi64>, tensor<3xi64>) -> (tensor<3xi64>)
  check.expect_eq_const %y0, dense<[4611686018427387904, -1, 2305843009213693954]> : tensor<3xi64>
  return
}

// -----

func.func @mulhi_uint64() {
  %x0 = stablehlo.constant dense<[18446744073709551615, 7]> : tensor<2xui64>
  %x1 = stablehlo.constant dense<[18446744073709551615, 9223372036854775808]> : tensor<2xui64>
  %y0 = "chlo.mulhi"(%x0, %x1)
    : (tensor<2xui64>, tensor<2xui64>) -> (tensor<2xui64>)
  check.expect_eq_const %y0, dense<[18446744073709551614, 3]> : tensor<2xui64>
  return
}

// -----

func.func @square() {
  %x0 = stablehlo.constant dense<[(1.5, -2.0)]> : tensor<1xcomplex<f64>>
  %y0 = "chlo.square"(%x0)
    : (tensor<1xcomplex<f64>>) -> (tensor<1xcomplex<f64>>)
  check.expect_eq_const %y0, dense<[(-1.75, -6.0)]> : tensor<1xcomplex<f64>>
  return
}

// -----

func.func @conj() {
  %x0 = stablehlo.constant dense<[(1.5, -2.0)]> : tensor<1xcomplex<f64>>
  %y0 = "chlo.conj"(%x0)
    : (tensor<1xcomplex<f64>>) -> (tensor<1xcomplex<f64>>)
  check.expect_eq_const %y0, dense<[(1.5, 2.0)]> : tensor<1xcomplex<f64>>
  return
}

// -----

func.func @is_neg_inf() {
  %x0 = stablehlo.constant dense<[0x7FF0000000000000, 0xFFF0000000000000, 0x7FF8000000000000]> : tensor<3xf64>
  %y0 = "chlo.is_neg_inf"(%x0)
    : (tensor<3xf64>) -> (tensor<3xi1>)
  check.expect_eq_const %y0, dense<[false, true, false]> : tensor<3xi1>
  return
}

// -----

func.func @constant_like() {
  %x0 = stablehlo.constant dense<[[0.0, 0.0], [1.0, 2.0], [-2.0, -1.5]]> : tensor<3x2xf64>
  %y0 = "chlo.constant_like"(%x0) {value = 2.5 : f64}
    : (tensor<3x2xf64>) -> (tensor<3x2xf64>)
  check.expect_eq_const %y0, dense<[[2.5, 2.5], [2.5, 2.5], [2.5, 2.5]]> : tensor<3x2xf64>
  return
}

// -----

func.func @ragged_rows() {
  %x0 = stablehlo.constant dense<[[3, 0], [-1, -4], [0, 1], [2, 3]]> : tensor<4x2xi64>
  %x1 = stablehlo.constant dense<[[[-3, 1, 3], [-2, -1, 3]], [[1, 0, 2], [0, 4, 2]]]> : tensor<2x2x3xi64>
  %x2 = stablehlo.constant dense<[1, 2]> : tensor<2xi32>
  %y0 = "chlo.ragged_dot"(%x0, %x1, %x2) {ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1], lhs_ragged_dimensions = [0], rhs_group_dimensions = [0]>}
    : (tensor<4x2xi64>, tensor<2x2x3xi64>, tensor<2xi32>) -> (tensor<4x3xi64>)
  check.expect_eq_const %y0, dense<[[-9, 3, 9], [-1, -16, -10], [0, 4, 2], [0, 0, 0]]> : tensor<4x3xi64>
  return
}

// -----

func.func @ragged_contraction() {
  %x0 = stablehlo.constant dense<[[[-4, -3, 0], [3, -4, 2]], [[2, 3, 3], [-3, 0, 3]]]> : tensor<2x2x3xi64>
  %x1 = stablehlo.constant dense<[[[-1, -3], [0, -4], [-3, 3]], [[2, 3], [3, 3], [-2, 0]]]> : tensor<2x3x2xi64>
  %x2 = stablehlo.constant dense<[[1, 2], [3, 0]]> : tensor<2x2xi32>
  %y0 = "chlo.ragged_dot"(%x0, %x1, %x2) {ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_batching_dimensions = [0], rhs_batching_dimensions = [0], lhs_contracting_dimensions = [2], rhs_contracting_dimensions = [1], lhs_ragged_dimensions = [2]>}
    : (tensor<2x2x3xi64>, tensor<2x3x2xi64>, tensor<2x2xi32>) -> (tensor<2x2x2x2xi64>)
  check.expect_eq_const %y0, dense<[[[[4, 12], [-3, -9]], [[7, 15], [-12, -9]]], [[[0, 12], [-6, 22]], [[0, 0], [0, 0]]]]> : tensor<2x2x2x2xi64>
  return
}

// -----

// An infinity stays in its group, and what follows the last run is in none.
func.func @ragged_contraction_of_infinities() {
  %x0 = stablehlo.constant dense<[[1.0, 2.0, 3.0, 4.0]]> : tensor<1x4xf32>
  %x1 = stablehlo.constant dense<[[5.0], [0x7F800000], [6.0], [0x7FC00000]]> : tensor<4x1xf32>
  %x2 = stablehlo.constant dense<[1, 1, 1]> : tensor<3xi32>
  %y0 = "chlo.ragged_dot"(%x0, %x1, %x2) {ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0], lhs_ragged_dimensions = [1]>}
    : (tensor<1x4xf32>, tensor<4x1xf32>, tensor<3xi32>) -> (tensor<3x1x1xf32>)
  check.expect_eq_const %y0, dense<[[[5.0]], [[0x7F800000]], [[18.0]]]> : tensor<3x1x1xf32>
  return
}

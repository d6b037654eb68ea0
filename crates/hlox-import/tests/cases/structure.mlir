// A value from two levels out reaches a branch inside a loop, and a tuple is a carry.
func.func @main() {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %three = stablehlo.constant dense<3> : tensor<i32>
  %step = stablehlo.add %three, %three : tensor<i32>
  %start = stablehlo.tuple %one, %one : tuple<tensor<i32>, tensor<i32>>
  %end = stablehlo.while(%carry = %start) : tuple<tensor<i32>, tensor<i32>>
  cond {
    %i = stablehlo.get_tuple_element %carry[0] : (tuple<tensor<i32>, tensor<i32>>) -> tensor<i32>
    %more = stablehlo.compare LE, %i, %three : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %i = stablehlo.get_tuple_element %carry[0] : (tuple<tensor<i32>, tensor<i32>>) -> tensor<i32>
    %sum = stablehlo.get_tuple_element %carry[1] : (tuple<tensor<i32>, tensor<i32>>) -> tensor<i32>
    %first = stablehlo.compare EQ, %i, %one : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %next = "stablehlo.if"(%first) ({
      stablehlo.return %three : tensor<i32>
    }, {
      %more = stablehlo.add %sum, %step : tensor<i32>
      stablehlo.return %more : tensor<i32>
    }) : (tensor<i1>) -> tensor<i32>
    %j = stablehlo.add %i, %one : tensor<i32>
    %pair = stablehlo.tuple %j, %next : tuple<tensor<i32>, tensor<i32>>
    stablehlo.return %pair : tuple<tensor<i32>, tensor<i32>>
  }
  %total = stablehlo.get_tuple_element %end[1] : (tuple<tensor<i32>, tensor<i32>>) -> tensor<i32>
  check.expect_eq_const %total, dense<15> : tensor<i32>
  return
}

// -----

// The combiner is wider than its input, and uses a value computed from constants outside.
func.func @main() {
  %x = stablehlo.constant dense<[100, 100, 100]> : tensor<3xi8>
  %zero = stablehlo.constant dense<0> : tensor<i8>
  %half = stablehlo.constant dense<125> : tensor<i32>
  %cap = stablehlo.add %half, %half : tensor<i32>
  %sum = stablehlo.reduce(%x init: %zero) across dimensions = [0] : (tensor<3xi8>, tensor<i8>) -> tensor<i32>
  reducer(%a: tensor<i32>, %b: tensor<i32>) {
    %c = stablehlo.add %a, %b : tensor<i32>
    %d = stablehlo.minimum %c, %cap : tensor<i32>
    stablehlo.return %d : tensor<i32>
  }
  check.expect_eq_const %sum, dense<250> : tensor<i32>
  return
}

// -----

// A map whose region is not elementwise becomes a loop.
func.func @main() {
  %x = stablehlo.constant dense<[[2, 0], [1, 2]]> : tensor<2x2xi32>
  %table = stablehlo.iota dim = 0 : tensor<3xf32>
  %squares = stablehlo.multiply %table, %table : tensor<3xf32>
  %y = "stablehlo.map"(%x) ({
  ^bb0(%i: tensor<i32>):
    %row = stablehlo.dynamic_slice %squares, %i, sizes = [1] : (tensor<3xf32>, tensor<i32>) -> tensor<1xf32>
    %element = stablehlo.reshape %row : (tensor<1xf32>) -> tensor<f32>
    stablehlo.return %element : tensor<f32>
  }) {dimensions = array<i64: 0, 1>} : (tensor<2x2xi32>) -> tensor<2x2xf32>
  check.expect_eq_const %y, dense<[[4.0, 0.0], [1.0, 4.0]]> : tensor<2x2xf32>
  return
}

// -----

// ApproxTopK is exact, whichever way its comparator points.
func.func private @greater(%a: tensor<f32>, %b: tensor<f32>, %i: tensor<i32>, %j: tensor<i32>) -> tensor<i1> {
  %0 = stablehlo.compare GT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
  return %0 : tensor<i1>
}
func.func private @less(%a: tensor<f32>, %b: tensor<f32>, %i: tensor<i32>, %j: tensor<i32>) -> tensor<i1> {
  %0 = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
  return %0 : tensor<i1>
}
func.func @main() {
  %x = stablehlo.constant dense<[2.0, 9.0, -1.0, 5.0]> : tensor<4xf32>
  %i = stablehlo.iota dim = 0 : tensor<4xi32>
  %a = stablehlo.constant dense<0.0> : tensor<f32>
  %b = stablehlo.constant dense<-1> : tensor<i32>
  %high:2 = stablehlo.custom_call @ApproxTopK(%x, %i, %a, %b)
    {called_computations = [@greater], mhlo.backend_config = {reduction_dim = 0 : i64, top_k = 2 : i64}}
    : (tensor<4xf32>, tensor<4xi32>, tensor<f32>, tensor<i32>) -> (tensor<2xf32>, tensor<2xi32>)
  %low:2 = stablehlo.custom_call @ApproxTopK(%x, %i, %a, %b)
    {called_computations = [@less], mhlo.backend_config = {reduction_dim = 0 : i64, top_k = 2 : i64}}
    : (tensor<4xf32>, tensor<4xi32>, tensor<f32>, tensor<i32>) -> (tensor<2xf32>, tensor<2xi32>)
  check.expect_eq_const %high#1, dense<[1, 3]> : tensor<2xi32>
  check.expect_eq_const %low#0, dense<[-1.0, 2.0]> : tensor<2xf32>
  return
}

// -----

// Quantising rounds to even and saturates, and arithmetic is on the values expressed.
!halves = !quant.uniform<i8<-10:10>:f32, 0.5:2>
!rows = !quant.uniform<u8:f32:0, {1.0:3, 0.25, 2.0:100}>
func.func @main() {
  %x = stablehlo.constant dense<[0.25, 1.5, -40.0]> : tensor<3xf32>
  %q = stablehlo.uniform_quantize %x : (tensor<3xf32>) -> tensor<3x!halves>
  %sum = stablehlo.add %q, %q : (tensor<3x!halves>, tensor<3x!halves>) -> tensor<3x!rows>
  %stored = stablehlo.bitcast_convert %sum : (tensor<3x!rows>) -> tensor<3xui8>
  check.expect_eq_const %stored, dense<[3, 12, 94]> : tensor<3xui8>
  return
}

// -----

// The op that a reduction applies is quantised too.
!q = !quant.uniform<i8:f32, 0.5:3>
func.func @main() {
  %x = stablehlo.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf32>
  %z = stablehlo.constant dense<0.0> : tensor<f32>
  %qx = stablehlo.uniform_quantize %x : (tensor<3xf32>) -> tensor<3x!q>
  %qz = stablehlo.uniform_quantize %z : (tensor<f32>) -> tensor<!q>
  %s = stablehlo.reduce(%qx init: %qz) applies stablehlo.add across dimensions = [0] : (tensor<3x!q>, tensor<!q>) -> tensor<!q>
  %y = stablehlo.uniform_dequantize %s : (tensor<!q>) -> tensor<f32>
  check.expect_eq_const %y, dense<6.0> : tensor<f32>
  return
}

// -----

// Operands take the combiner's scale and zero point.
!q = !quant.uniform<i8:f32, 0.5:3>
!w = !quant.uniform<i32:f32, 0.125>
func.func @main() {
  %x = stablehlo.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf32>
  %z = stablehlo.constant dense<0.0> : tensor<f32>
  %qx = stablehlo.uniform_quantize %x : (tensor<3xf32>) -> tensor<3x!q>
  %qz = stablehlo.uniform_quantize %z : (tensor<f32>) -> tensor<!q>
  %s = stablehlo.reduce(%qx init: %qz) across dimensions = [0] : (tensor<3x!q>, tensor<!q>) -> tensor<!w>
    reducer(%a: tensor<!w>, %b: tensor<!w>) {
      %c = stablehlo.add %a, %b : tensor<!w>
      stablehlo.return %c : tensor<!w>
    }
  %y = stablehlo.uniform_dequantize %s : (tensor<!w>) -> tensor<f32>
  check.expect_eq_const %y, dense<6.0> : tensor<f32>
  return
}

// -----

// Two processes add up their ids along a mesh axis.
sdy.mesh @mesh = <["a"=2]> {stablehlo.mesh = {axes = [{name = "a", size = 2 : i64}]}}
func.func private @process(%x: tensor<ui32>) -> tensor<ui32> {
  %id = stablehlo.replica_id : tensor<ui32>
  %own = stablehlo.add %x, %id : tensor<ui32>
  %sum = "stablehlo.all_reduce"(%own) ({
  ^bb0(%a: tensor<ui32>, %b: tensor<ui32>):
    %c = stablehlo.add %a, %b : tensor<ui32>
    stablehlo.return %c : tensor<ui32>
  }) {replica_groups = #stablehlo.replica_group_mesh_axes<mesh = @mesh, axes = [#stablehlo.axis_ref<name = "a">]>}
    : (tensor<ui32>) -> tensor<ui32>
  return %sum : tensor<ui32>
}
func.func @main() {
  %x = stablehlo.constant dense<10> : tensor<ui32>
  %y:2 = "interpreter.run_parallel"(%x, %x) {programs = [[@process], [@process]]}
    : (tensor<ui32>, tensor<ui32>) -> (tensor<ui32>, tensor<ui32>)
  check.expect_eq_const %y#0, dense<21> : tensor<ui32>
  check.expect_eq_const %y#1, dense<21> : tensor<ui32>
  return
}

// -----

// Sizes that are operands may be computed from constants, and a future is ready at once.
func.func @main() {
  %x = stablehlo.constant dense<[4.0, 9.0, 7.0]> : tensor<3xf32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %two = stablehlo.add %one, %one : tensor<i32>
  %top:2 = stablehlo.custom_call @stablehlo.dynamic_top_k(%x, %two)
    : (tensor<3xf32>, tensor<i32>) -> (tensor<?xf32>, tensor<?xi32>)
  check.expect_eq_const %top#0, dense<[9.0, 7.0]> : tensor<2xf32>
  %short = stablehlo.set_dimension_size %x, %two, dim = 0
    : (tensor<3xf32>, tensor<i32>) -> tensor<?xf32, #stablehlo.bounds<3>>
  check.expect_eq_const %short, dense<[4.0, 9.0]> : tensor<2xf32>
  %future = "stablehlo.async_start"(%x) ({
  ^bb0(%y: tensor<3xf32>):
    %last = stablehlo.slice %y [2:3] : (tensor<3xf32>) -> tensor<1xf32>
    stablehlo.return %last : tensor<1xf32>
  }) : (tensor<3xf32>) -> !stablehlo.future<tensor<1xf32>>
  %done = "stablehlo.async_done"(%future) : (!stablehlo.future<tensor<1xf32>>) -> tensor<1xf32>
  check.expect_eq_const %done, dense<7.0> : tensor<1xf32>
  return
}

// The second counter is the first, one carry is invariant and one is a broadcast.
// run: specialize,dce
func.func @main(%x: tensor<4xf32>, %s: tensor<f32>) -> (tensor<i32>, tensor<4xf32>, tensor<4xf32>) {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %spread = stablehlo.broadcast_in_dim %s, dims = [] : (tensor<f32>) -> tensor<4xf32>
  %r:5 = stablehlo.while(%i = %zero, %j = %zero, %y = %x, %same = %x, %b = %spread) : tensor<i32>, tensor<i32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
  cond {
    %n = stablehlo.constant dense<10> : tensor<i32>
    %p = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %p : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %k = stablehlo.add %j, %one : tensor<i32>
    %scaled = stablehlo.multiply %y, %b : tensor<4xf32>
    %z = stablehlo.add %scaled, %same : tensor<4xf32>
    stablehlo.return %next, %k, %z, %same, %b : tensor<i32>, tensor<i32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
  }
  return %r#1, %r#2, %r#3 : tensor<i32>, tensor<4xf32>, tensor<4xf32>
}
// -----
// Carries that start equal and drift apart one trip after another stay apart.
// run: specialize,dce
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %r:4 = stablehlo.while(%i = %zero, %a = %x, %b = %x, %c = %x) : tensor<i32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
  cond {
    %n = stablehlo.constant dense<10> : tensor<i32>
    %p = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %p : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %new = stablehlo.add %c, %c : tensor<4xf32>
    stablehlo.return %next, %b, %c, %new : tensor<i32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
  }
  return %r#1 : tensor<4xf32>
}
// -----
// The counter is never negative, so it needs no wrapping.
// run: default
func.func @main(%x: tensor<10x4xf32>) -> tensor<10x4xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %r:2 = stablehlo.while(%i = %zero, %y = %x) : tensor<i32>, tensor<10x4xf32>
  cond {
    %n = stablehlo.constant dense<10> : tensor<i32>
    %p = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %p : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %ten = stablehlo.constant dense<10> : tensor<i32>
    %negative = stablehlo.compare LT, %i, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %wrapped = stablehlo.add %i, %ten : tensor<i32>
    %index = stablehlo.select %negative, %wrapped, %i : tensor<i1>, tensor<i32>
    %row = stablehlo.dynamic_slice %y, %index, %zero, sizes = [1, 4] : (tensor<10x4xf32>, tensor<i32>, tensor<i32>) -> tensor<1x4xf32>
    %z = stablehlo.dynamic_update_slice %y, %row, %next, %zero : (tensor<10x4xf32>, tensor<1x4xf32>, tensor<i32>, tensor<i32>) -> tensor<10x4xf32>
    stablehlo.return %next, %z : tensor<i32>, tensor<10x4xf32>
  }
  return %r#1 : tensor<10x4xf32>
}
// -----
// The sine leaves the loop. The outer difference, which is larger than what it reads, stays.
// run: default
func.func @main(%x: tensor<40x40xf32>, %v: tensor<40xf32>) -> tensor<40x40xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %r:2 = stablehlo.while(%i = %zero, %y = %x) : tensor<i32>, tensor<40x40xf32>
  cond {
    %n = stablehlo.constant dense<10> : tensor<i32>
    %p = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %p : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %s = stablehlo.sine %v : tensor<40xf32>
    %rows = stablehlo.broadcast_in_dim %s, dims = [0] : (tensor<40xf32>) -> tensor<40x40xf32>
    %columns = stablehlo.broadcast_in_dim %v, dims = [1] : (tensor<40xf32>) -> tensor<40x40xf32>
    %d = stablehlo.subtract %rows, %columns : tensor<40x40xf32>
    %z = stablehlo.add %y, %d : tensor<40x40xf32>
    stablehlo.return %next, %z : tensor<i32>, tensor<40x40xf32>
  }
  return %r#1 : tensor<40x40xf32>
}
// -----
// The weights are transposed once, so that their free axis is last.
// run: default
func.func @main(%x: tensor<2x4xf32>, %w: tensor<4x4xf32>) -> tensor<2x4xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %r:2 = stablehlo.while(%i = %zero, %y = %x) : tensor<i32>, tensor<2x4xf32>
  cond {
    %n = stablehlo.constant dense<10> : tensor<i32>
    %p = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %p : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %z = stablehlo.dot_general %y, %w, contracting_dims = [1] x [1] : (tensor<2x4xf32>, tensor<4x4xf32>) -> tensor<2x4xf32>
    stablehlo.return %next, %z : tensor<i32>, tensor<2x4xf32>
  }
  return %r#1 : tensor<2x4xf32>
}
// -----
// So is a matrix of short rows that multiplies a vector, as in a regression. The two change sides.
// run: default
func.func @main(%w: tensor<3xi32>, %x: tensor<64x3xi32>) -> tensor<3xi32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %r:2 = stablehlo.while(%i = %zero, %v = %w) : tensor<i32>, tensor<3xi32>
  cond {
    %n = stablehlo.constant dense<10> : tensor<i32>
    %p = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %p : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %y = stablehlo.dot_general %x, %v, contracting_dims = [1] x [0] : (tensor<64x3xi32>, tensor<3xi32>) -> tensor<64xi32>
    %z = stablehlo.dot_general %y, %x, contracting_dims = [0] x [0] : (tensor<64xi32>, tensor<64x3xi32>) -> tensor<3xi32>
    stablehlo.return %next, %z : tensor<i32>, tensor<3xi32>
  }
  return %r#1 : tensor<3xi32>
}
// -----
// Unrolling turns rotating carries into constants.
// run: default
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %two = stablehlo.constant dense<2.0> : tensor<4xf32>
  %three = stablehlo.constant dense<3.0> : tensor<4xf32>
  %r:4 = stablehlo.while(%i = %zero, %y = %x, %a = %two, %b = %three) : tensor<i32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
  cond {
    %n = stablehlo.constant dense<3> : tensor<i32>
    %p = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %p : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %z = stablehlo.multiply %y, %a : tensor<4xf32>
    stablehlo.return %next, %z, %b, %a : tensor<i32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
  }
  return %r#1 : tensor<4xf32>
}
// -----
// One loop stacks an invariant, and the next reads it back. Neither needs the stack.
// run: default
func.func @main(%w: tensor<4xf32>, %x: tensor<4xf32>) -> tensor<4xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %empty = stablehlo.constant dense<0.0> : tensor<10x4xf32>
  %saved:2 = stablehlo.while(%i = %zero, %stack = %empty) : tensor<i32>, tensor<10x4xf32>
  cond {
    %n = stablehlo.constant dense<10> : tensor<i32>
    %p = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %p : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %row = stablehlo.reshape %w : (tensor<4xf32>) -> tensor<1x4xf32>
    %z = stablehlo.dynamic_update_slice %stack, %row, %i, %zero : (tensor<10x4xf32>, tensor<1x4xf32>, tensor<i32>, tensor<i32>) -> tensor<10x4xf32>
    stablehlo.return %next, %z : tensor<i32>, tensor<10x4xf32>
  }
  %r:2 = stablehlo.while(%i = %zero, %y = %x) : tensor<i32>, tensor<4xf32>
  cond {
    %n = stablehlo.constant dense<10> : tensor<i32>
    %p = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %p : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %row = stablehlo.dynamic_slice %saved#1, %i, %zero, sizes = [1, 4] : (tensor<10x4xf32>, tensor<i32>, tensor<i32>) -> tensor<1x4xf32>
    %flat = stablehlo.reshape %row : (tensor<1x4xf32>) -> tensor<4xf32>
    %z = stablehlo.add %y, %flat : tensor<4xf32>
    stablehlo.return %next, %z : tensor<i32>, tensor<4xf32>
  }
  return %r#1 : tensor<4xf32>
}
// -----
// Nine trips do not fill ten rows.
// run: specialize,unstack
func.func @main(%w: tensor<1x4xf32>, %x: tensor<10x4xf32>) -> tensor<10x4xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %r:2 = stablehlo.while(%i = %zero, %stack = %x) : tensor<i32>, tensor<10x4xf32>
  cond {
    %n = stablehlo.constant dense<9> : tensor<i32>
    %p = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %p : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %z = stablehlo.dynamic_update_slice %stack, %w, %i, %zero : (tensor<10x4xf32>, tensor<1x4xf32>, tensor<i32>, tensor<i32>) -> tensor<10x4xf32>
    stablehlo.return %next, %z : tensor<i32>, tensor<10x4xf32>
  }
  return %r#1 : tensor<10x4xf32>
}

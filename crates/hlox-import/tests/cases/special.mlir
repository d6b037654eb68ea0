// Expected values are from mpmath, except at poles and outside a domain.

func.func @sinh() {
  %x0 = stablehlo.constant dense<[1.0e-200, -0.3, 25.0, -710.2, 0x7FF0000000000000, 0x7FF8000000000000]> : tensor<6xf64>
  %y0 = "chlo.sinh"(%x0)
    : (tensor<6xf64>) -> (tensor<6xf64>)
  %e0 = stablehlo.constant dense<[1.0e-200, -0.3045202934471426, 36002449668.69294, -1.3643036845527107e+308, 0x7FF0000000000000, 0x7FF8000000000000]> : tensor<6xf64>
  check.expect_close %y0, %e0, max_ulp_difference = 4 : tensor<6xf64>, tensor<6xf64>
  return
}

// -----

func.func @cosh() {
  %x0 = stablehlo.constant dense<[0.0, -0.3, 25.0, -710.2, 0xFFF0000000000000]> : tensor<5xf64>
  %y0 = "chlo.cosh"(%x0)
    : (tensor<5xf64>) -> (tensor<5xf64>)
  %e0 = stablehlo.constant dense<[1.0, 1.0453385141288605, 36002449668.69294, 1.3643036845527107e+308, 0x7FF0000000000000]> : tensor<5xf64>
  check.expect_close %y0, %e0, max_ulp_difference = 4 : tensor<5xf64>, tensor<5xf64>
  return
}

// -----

func.func @asinh() {
  %x0 = stablehlo.constant dense<[1.0e-200, -0.3, 25.0, -1.0e+300, 0xFFF0000000000000]> : tensor<5xf64>
  %y0 = "chlo.asinh"(%x0)
    : (tensor<5xf64>) -> (tensor<5xf64>)
  %e0 = stablehlo.constant dense<[1.0e-200, -0.29567304756342244, 3.9124227656412556, -691.4686750787737, 0xFFF0000000000000]> : tensor<5xf64>
  check.expect_close %y0, %e0, max_ulp_difference = 4 : tensor<5xf64>, tensor<5xf64>
  return
}

// -----

func.func @acosh() {
  %x0 = stablehlo.constant dense<[1.0, 1.000000000001, 25.0, 1.0e+308, -1.0e+20, 0.5, 0x7FF0000000000000]> : tensor<7xf64>
  %y0 = "chlo.acosh"(%x0)
    : (tensor<7xf64>) -> (tensor<7xf64>)
  %e0 = stablehlo.constant dense<[0.0, 1.4142764231805424e-06, 3.9116227652145885, 709.889355822726, 0x7FF8000000000000, 0x7FF8000000000000, 0x7FF0000000000000]> : tensor<7xf64>
  check.expect_close %y0, %e0, max_ulp_difference = 4 : tensor<7xf64>, tensor<7xf64>
  return
}

// -----

func.func @asin() {
  %x0 = stablehlo.constant dense<[1.0e-200, -0.3, 0.999999999999, -1.0, 1.5]> : tensor<5xf64>
  %y0 = "chlo.asin"(%x0)
    : (tensor<5xf64>) -> (tensor<5xf64>)
  %e0 = stablehlo.constant dense<[1.0e-200, -0.3046926540153975, 1.5707949125969767, -1.5707963267948966, 0x7FF8000000000000]> : tensor<5xf64>
  check.expect_close %y0, %e0, max_ulp_difference = 4 : tensor<5xf64>, tensor<5xf64>
  return
}

// -----

func.func @acos() {
  %x0 = stablehlo.constant dense<[1.0e-200, -0.3, 0.999999999999, -1.0, 1.5]> : tensor<5xf64>
  %y0 = "chlo.acos"(%x0)
    : (tensor<5xf64>) -> (tensor<5xf64>)
  %e0 = stablehlo.constant dense<[1.5707963267948966, 1.8754889808102941, 1.4141979198683931e-06, 3.141592653589793, 0x7FF8000000000000]> : tensor<5xf64>
  check.expect_close %y0, %e0, max_ulp_difference = 4 : tensor<5xf64>, tensor<5xf64>
  return
}

// -----

func.func @atan() {
  %x0 = stablehlo.constant dense<[1.0e-200, -0.3, 1.0e+300]> : tensor<3xf64>
  %y0 = "chlo.atan"(%x0)
    : (tensor<3xf64>) -> (tensor<3xf64>)
  %e0 = stablehlo.constant dense<[1.0e-200, -0.2914567944778671, 1.5707963267948966]> : tensor<3xf64>
  check.expect_close %y0, %e0, max_ulp_difference = 4 : tensor<3xf64>, tensor<3xf64>
  return
}

// -----

func.func @atanh() {
  %x0 = stablehlo.constant dense<[1.0e-200, -0.3, 0.999999999999, -1.0, 2.0]> : tensor<5xf64>
  %y0 = "chlo.atanh"(%x0)
    : (tensor<5xf64>) -> (tensor<5xf64>)
  %e0 = stablehlo.constant dense<[1.0e-200, -0.3095196042031117, 14.162095209226402, 0xFFF0000000000000, 0x7FF8000000000000]> : tensor<5xf64>
  check.expect_close %y0, %e0, max_ulp_difference = 4 : tensor<5xf64>, tensor<5xf64>
  return
}

// -----

func.func @erfc() {
  %x0 = stablehlo.constant dense<[-3.0, 0.1, 0.9, 8.7, 26.1, 0x7FF0000000000000, 0xFFF0000000000000, 0x7FF8000000000000]> : tensor<8xf64>
  %y0 = "chlo.erfc"(%x0)
    : (tensor<8xf64>) -> (tensor<8xf64>)
  %e0 = stablehlo.constant dense<[1.9999779095030015, 0.887537083981715, 0.20309178757716786, 8.65632347541289e-35, 3.081217493314593e-298, 0.0, 2.0, 0x7FF8000000000000]> : tensor<8xf64>
  check.expect_close %y0, %e0, max_ulp_difference = 4 : tensor<8xf64>, tensor<8xf64>
  return
}

// -----

func.func @erf_inv() {
  %x0 = stablehlo.constant dense<[0.0, 1.0e-200, -0.3, 0.9, 0.999999999999999, -1.0, 1.5]> : tensor<7xf64>
  %y0 = "chlo.erf_inv"(%x0)
    : (tensor<7xf64>) -> (tensor<7xf64>)
  %e0 = stablehlo.constant dense<[0.0, 8.86226925452758e-201, -0.2724627147267543, 1.1630871536766743, 5.675915739744713, 0xFFF0000000000000, 0x7FF8000000000000]> : tensor<7xf64>
  check.expect_close %y0, %e0, max_ulp_difference = 4 : tensor<7xf64>, tensor<7xf64>
  return
}

// -----

func.func @bessel_i1e() {
  %x0 = stablehlo.constant dense<[1.0e-200, -0.3, 7.9, 1.0e+200, 0x7FF0000000000000, 0x7FF8000000000000]> : tensor<6xf64>
  %y0 = "chlo.bessel_i1e"(%x0)
    : (tensor<6xf64>) -> (tensor<6xf64>)
  %e0 = stablehlo.constant dense<[5.0e-201, -0.1123775606398388, 0.13489649943989376, 3.989422804014327e-101, 0.0, 0x7FF8000000000000]> : tensor<6xf64>
  check.expect_close %y0, %e0, max_ulp_difference = 4 : tensor<6xf64>, tensor<6xf64>
  return
}

// -----

func.func @lgamma() {
  %x0 = stablehlo.constant dense<[1.0e-200, 1.0, 1.000000001, 2.0, 3.7, 9.9, 1.0e+200, -0.3, -10.4, 0.0, -3.0, 0xFFF0000000000000, 0x7FF8000000000000]> : tensor<13xf64>
  %y0 = "chlo.lgamma"(%x0)
    : (tensor<13xf64>) -> (tensor<13xf64>)
  %e0 = stablehlo.constant dense<[460.51701859880916, 0.0, -5.772157118381039e-10, 0.0, 1.428072326665388, 12.57717990421988, 4.595170185988091e+202, 1.4648400508576025, -14.857720501996587, 0x7FF0000000000000, 0x7FF0000000000000, 0x7FF0000000000000, 0x7FF8000000000000]> : tensor<13xf64>
  check.expect_close %y0, %e0, max_ulp_difference = 4 : tensor<13xf64>, tensor<13xf64>
  return
}

// -----

func.func @digamma() {
  %x0 = stablehlo.constant dense<[1.0e-200, 1.4616321449683622, 3.7, 1.0e+200, -0.1, -10.1, -3.0, 0x7FF0000000000000]> : tensor<8xf64>
  %y0 = "chlo.digamma"(%x0)
    : (tensor<8xf64>) -> (tensor<8xf64>)
  %e0 = stablehlo.constant dense<[-1.0e+200, -9.241265521729427e-17, 1.1671535393615113, 460.51701859880916, 9.245073050052948, 12.030052248548309, 0x7FF8000000000000, 0x7FF0000000000000]> : tensor<8xf64>
  check.expect_close %y0, %e0, max_ulp_difference = 4 : tensor<8xf64>, tensor<8xf64>
  return
}

// -----

func.func @digamma_of_jaxlib() {
  %x0 = stablehlo.constant dense<[0.0, -0.0, 1.0]> : tensor<3xf32>
  %shape = stablehlo.constant dense<3> : tensor<1xi32>
  %y0 = stablehlo.custom_call @cpu_digamma_ffi(%x0, %shape) {indices_of_shape_operands = dense<1> : tensor<1xi64>}
    : (tensor<3xf32>, tensor<1xi32>) -> tensor<3xf32>
  check.expect_almost_eq_const %y0, dense<[0xFF800000, 0x7F800000, -0.5772157]> : tensor<3xf32>
  return
}

// -----

func.func @zeta() {
  %x0 = stablehlo.constant dense<[2.0, 1.5, 3.0, 5.0, 2.0, 1.0, 0.5, 2.0, 3.0, 2.5]> : tensor<10xf64>
  %x1 = stablehlo.constant dense<[1.0, 0.25, 1000.0, -16.25, -30.5, 2.0, 2.0, -1.0, -1.0, -0.5]> : tensor<10xf64>
  %y0 = "chlo.zeta"(%x0, %x1)
    : (tensor<10xf64>, tensor<10xf64>) -> (tensor<10xf64>)
  %e0 = stablehlo.constant dense<[1.6449340668482264, 10.213055360466601, 5.005002499999166e-07, -1020.0656127843288, 9.837349132820686, 0x7FF0000000000000, 0x7FF8000000000000, 0x7FF0000000000000, 0x7FF8000000000000, 0x7FF8000000000000]> : tensor<10xf64>
  check.expect_close %y0, %e0, max_ulp_difference = 4 : tensor<10xf64>, tensor<10xf64>
  return
}

// -----

func.func @polygamma() {
  %x0 = stablehlo.constant dense<[0.0, 1.0, 2.0, 5.0, 1.0, 0.5, -1.0]> : tensor<7xf64>
  %x1 = stablehlo.constant dense<[3.5, 0.5, 7.0, 0.25, -20.25, 1.0, 1.0]> : tensor<7xf64>
  %y0 = "chlo.polygamma"(%x0, %x1)
    : (tensor<7xf64>, tensor<7xf64>) -> (tensor<7xf64>)
  %e0 = stablehlo.constant dense<[1.103156640645243, 4.934802200544679, -0.023530472985855238, 491552.5137676813, 19.69102535100871, 0x7FF8000000000000, 0x7FF8000000000000]> : tensor<7xf64>
  check.expect_close %y0, %e0, max_ulp_difference = 4 : tensor<7xf64>, tensor<7xf64>
  return
}

// -----

func.func @asin_complex() {
  %x0 = stablehlo.constant dense<[(0.5, 0.25), (-3.0, -2.0), (1.0e-200, 1.0e-100), (-1.0e+300, 1.0e+280), (1.0, 1.0e-200), (2.0, 0.0), (2.0, -0.0), (0x7FF0000000000000, 1.0)]> : tensor<8xcomplex<f64>>
  %y0 = "chlo.asin"(%x0)
    : (tensor<8xcomplex<f64>>) -> (tensor<8xcomplex<f64>>)
  %e0 = stablehlo.constant dense<[(0.5016088532755008, 0.2813960562452928), (-0.9646585044076028, -1.9686379257930964), (1.0e-200, 1.0e-100), (-1.5707963267948966, 691.4686750787737), (1.5707963267948966, 1.0e-100), (1.5707963267948966, 1.3169578969248168), (1.5707963267948966, -1.3169578969248168), (1.5707963267948966, 0x7FF0000000000000)]> : tensor<8xcomplex<f64>>
  check.expect_close %y0, %e0, max_ulp_difference = 4 : tensor<8xcomplex<f64>>, tensor<8xcomplex<f64>>
  return
}

// -----

func.func @acos_complex() {
  %x0 = stablehlo.constant dense<[(0.5, 0.25), (-3.0, -2.0), (1.0e-200, 1.0e-100), (-1.0e+300, 1.0e+280), (1.0, 1.0e-200), (-2.0, 0.0)]> : tensor<6xcomplex<f64>>
  %y0 = "chlo.acos"(%x0)
    : (tensor<6xcomplex<f64>>) -> (tensor<6xcomplex<f64>>)
  %e0 = stablehlo.constant dense<[(1.0691874735193958, -0.2813960562452928), (2.5354548312024994, 1.9686379257930964), (1.5707963267948966, -1.0e-100), (3.141592653589793, -691.4686750787737), (1.0e-100, -1.0e-100), (3.141592653589793, -1.3169578969248168)]> : tensor<6xcomplex<f64>>
  check.expect_close %y0, %e0, max_ulp_difference = 4 : tensor<6xcomplex<f64>>, tensor<6xcomplex<f64>>
  return
}

// -----

func.func @acosh_complex() {
  %x0 = stablehlo.constant dense<[(0.5, 0.25), (-3.0, -2.0), (1.0e-200, 1.0e-100), (-1.0e+300, 1.0e+280), (1.0, 1.0e-200), (-2.0, -0.0)]> : tensor<6xcomplex<f64>>
  %y0 = "chlo.acosh"(%x0)
    : (tensor<6xcomplex<f64>>) -> (tensor<6xcomplex<f64>>)
  %e0 = stablehlo.constant dense<[(0.2813960562452928, 1.0691874735193958), (1.9686379257930964, -2.5354548312024994), (1.0e-100, 1.5707963267948966), (691.4686750787737, 3.141592653589793), (1.0e-100, 1.0e-100), (1.3169578969248168, -3.141592653589793)]> : tensor<6xcomplex<f64>>
  check.expect_close %y0, %e0, max_ulp_difference = 4 : tensor<6xcomplex<f64>>, tensor<6xcomplex<f64>>
  return
}

// -----

func.func @asinh_complex() {
  %x0 = stablehlo.constant dense<[(0.5, 0.25), (-3.0, -2.0), (1.0e-200, 1.0e-100), (-1.0e+300, 1.0e+280), (1.0, 1.0e-200)]> : tensor<5xcomplex<f64>>
  %y0 = "chlo.asinh"(%x0)
    : (tensor<5xcomplex<f64>>) -> (tensor<5xcomplex<f64>>)
  %e0 = stablehlo.constant dense<[(0.4926756834207706, 0.2243284526346675), (-1.9833870299165355, -0.5706527843210994), (1.0e-200, 1.0e-100), (-691.4686750787737, 1.0e-20), (0.881373587019543, 7.071067811865475e-201)]> : tensor<5xcomplex<f64>>
  check.expect_close %y0, %e0, max_ulp_difference = 4 : tensor<5xcomplex<f64>>, tensor<5xcomplex<f64>>
  return
}

// -----

func.func @atan_complex() {
  %x0 = stablehlo.constant dense<[(0.5, 0.25), (-3.0, -2.0), (1.0e-200, 1.0e-100), (-1.0e+300, 1.0e+280), (1.0, 1.0e-200)]> : tensor<5xcomplex<f64>>
  %y0 = "chlo.atan"(%x0)
    : (tensor<5xcomplex<f64>>) -> (tensor<5xcomplex<f64>>)
  %e0 = stablehlo.constant dense<[(0.4842544903299662, 0.20058661813123432), (-1.3389725222944935, -0.14694666622552977), (1.0e-200, 1.0e-100), (-1.5707963267948966, 1.0e-320), (0.7853981633974483, 5.0e-201)]> : tensor<5xcomplex<f64>>
  check.expect_close %y0, %e0, max_ulp_difference = 4 : tensor<5xcomplex<f64>>, tensor<5xcomplex<f64>>
  return
}

// -----

func.func @atanh_complex() {
  %x0 = stablehlo.constant dense<[(0.5, 0.25), (-3.0, -2.0), (1.0e-200, 1.0e-100), (-1.0e+300, 1.0e+280), (1.0, 1.0e-200), (1.0, 0.0), (0x7FF0000000000000, 1.0)]> : tensor<7xcomplex<f64>>
  %y0 = "chlo.atanh"(%x0)
    : (tensor<7xcomplex<f64>>) -> (tensor<7xcomplex<f64>>)
  %e0 = stablehlo.constant dense<[(0.5003700000525311, 0.3143981432077165), (-0.22907268296853878, -1.4099210495965755), (1.0e-200, 1.0e-100), (-1.0e-300, 1.5707963267948966), (230.60508288968455, 0.7853981633974483), (0x7FF0000000000000, 0.0), (0.0, 1.5707963267948966)]> : tensor<7xcomplex<f64>>
  check.expect_close %y0, %e0, max_ulp_difference = 4 : tensor<7xcomplex<f64>>, tensor<7xcomplex<f64>>
  return
}

// -----

func.func @sinh_complex() {
  %x0 = stablehlo.constant dense<[(0.5, 0.25), (-3.0, -2.0), (-710.6, 0.8), (800.0, 0.0)]> : tensor<4xcomplex<f64>>
  %y0 = "chlo.sinh"(%x0)
    : (tensor<4xcomplex<f64>>) -> (tensor<4xcomplex<f64>>)
  %e0 = stablehlo.constant dense<[(0.504895714387995, 0.2789791283502615), (4.168906959966565, -9.15449914691143), (-1.4180085113617112e+308, 1.4600362375236074e+308), (0x7FF0000000000000, 0.0)]> : tensor<4xcomplex<f64>>
  check.expect_close %y0, %e0, max_ulp_difference = 4 : tensor<4xcomplex<f64>>, tensor<4xcomplex<f64>>
  return
}

// -----

func.func @cosh_complex() {
  %x0 = stablehlo.constant dense<[(0.5, 0.25), (-3.0, -2.0), (-710.6, 0.8), (800.0, 0.0)]> : tensor<4xcomplex<f64>>
  %y0 = "chlo.cosh"(%x0)
    : (tensor<4xcomplex<f64>>) -> (tensor<4xcomplex<f64>>)
  %e0 = stablehlo.constant dense<[(1.0925708047319176, 0.12892104172809826), (-4.189625690968807, 9.109227893755337), (1.4180085113617112e+308, -1.4600362375236074e+308), (0x7FF0000000000000, 0.0)]> : tensor<4xcomplex<f64>>
  check.expect_close %y0, %e0, max_ulp_difference = 4 : tensor<4xcomplex<f64>>, tensor<4xcomplex<f64>>
  return
}

//! Misuse that must not compile. Each case has a twin that does, so that it fails for its own reason.

/// The value of `$made` can be used inside a scope, and cannot leave it.
macro_rules! cannot_escape {
    ($($name:ident: $made:literal,)*) => {$(
        #[doc = cannot_escape!(@case "", $made, "drop(made)")]
        #[doc = cannot_escape!(@case "compile_fail", $made, "made")]
        mod $name {}
    )*};
    (@case $mode:literal, $made:literal, $result:literal) => {
        concat!(
            "```", $mode, "\n",
            "use tenure_core::{Scope, dtype::DType, view::*};\n",
            "fn work(outer: &mut Scope<'_>) {\n",
            "    let _kept = outer.scope(|scope| {\n",
            "        let view = ViewMut::from(scope.zeroed::<u8>(4).unwrap().leak());\n",
            "        let made = ", $made, ";\n",
            "        ", $result, "\n",
            "    });\n",
            "}\n",
            "```",
        )
    };
}

cannot_escape! {
    tensor: "scope.zeros::<f32>([2, 2]).unwrap()",
    any_tensor: "scope.zeros_any(DType::F32, [2, 2]).unwrap()",
    view: "View::from(view)",
    view_mut: "view",
    any_view: "AnyView::from(View::from(view))",
    typed_again: "AnyViewMut::from(view).typed::<u8>().unwrap()",
    sub_view: "view.split_at(0, 1).unwrap().1.slice(0, 1..).unwrap()",
    slice: "View::from(view).as_slice()",
    iter: "View::from(view).iter()",
    iter_mut: "view.into_iter()",
    scalars: "AnyView::from(View::from(view)).iter()",
}

/// With `values`, a mutable `view` of them and a `constant`, only the first body compiles.
macro_rules! only_first {
    ($($name:ident: $allowed:literal, $refused:literal;)*) => {$(
        #[doc = only_first!(@case "", $allowed)]
        #[doc = only_first!(@case "compile_fail", $refused)]
        mod $name {}
    )*};
    (@case $mode:literal, $body:literal) => {
        concat!(
            "```", $mode, "\n",
            "use tenure_core::view::*;\n",
            "let mut values = [0u8; 2];\n",
            "let mut view = ViewMut::new(&mut values, &[2]).unwrap();\n",
            "let mut constant = Tensor::new(&[1u8, 2][..], [2]).unwrap();\n",
            $body, ";\n",
            "```",
        )
    };
}

only_first! {
    write_under_a_reader:
        "let read = view.view(); read.len(); view.fill(1)",
        "let read = view.view(); view.fill(1); read.len()";
    two_writers:
        "let mut twin = view.view_mut(); twin.fill(1); view.fill(2)",
        "let mut twin = view.view_mut(); view.fill(2); twin.fill(1)";
    write_to_a_constant: "constant.view()", "constant.view_mut()";
}

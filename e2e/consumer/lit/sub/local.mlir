// RUN: echo %greeting > %t
// RUN: cat %t %S/../input.txt | FileCheck %s
// RUN: test ! -e %S/../pinned.mlir
// CHECK: hello
// CHECK-NEXT: world

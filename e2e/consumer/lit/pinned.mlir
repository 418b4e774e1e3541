// RUN: printenv GREETING | grep hello
// RUN: printenv | FileCheck %s
// CHECK: ROCR_VISIBLE_DEVICES={{[^,]+$}}

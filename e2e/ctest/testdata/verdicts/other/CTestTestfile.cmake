add_test(same-name sh -c "test -e marker")

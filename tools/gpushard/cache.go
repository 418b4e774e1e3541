package main

import "github.com/spf13/cobra"

func init() {
	commands["cache"] = func(*app) *cobra.Command {
		return newGroup("cache", "Find out why Bazel misses its cache, and fix it")
	}
}

package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gpushard/internal/base/secret"
	"gpushard/internal/cache/store"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/result"
)

func init() { commands["cache probe"] = newCacheProbeCommand }

const maxProbeUploadMiB = 1024

func newCacheProbeCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "probe [flags] [URL]",
		Short: "Check a cache's reach, credentials, read, write, size limit, latency and capabilities",
		Long: `Check a cache's reach, credentials, read, write, size limit, latency and capabilities, with a fix for each fault.

URL is http(s)://, grpc(s)://, unix: or a directory; without one, the workspace's cache is probed.
Credentials in rc files are used only for the cache that they are set for.
Exits 0 when the cache works, 1 when a check fails, and 2 on bad input.`,
		Args: cobra.MaximumNArgs(1),
	}
	flags := command.Flags()
	asJSON := flags.Bool("json", false, "print JSON")
	uploadMiB := flags.Int64("upload-mib", 32, "look for a size limit with uploads of up to `N` MiB")
	configs := flags.StringArray("config", nil, "read the rc files with this config `NAME`")
	rcFiles := flags.StringArray("bazelrc", nil, "read this rc `FILE` too")
	bazelWords := addCacheAccessFlags(flags)
	command.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return flagError(command, errors.New(secret.Text(err.Error())))
	})
	command.RunE = func(command *cobra.Command, args []string) error {
		if *uploadMiB < 1 || *uploadMiB > maxProbeUploadMiB {
			return fmt.Errorf("--upload-mib must be from 1 to %d", maxProbeUploadMiB)
		}
		address := ""
		if len(args) > 0 {
			if address = args[0]; address == "" {
				return errors.New("the URL is empty; leave it out to probe the workspace's cache")
			}
		}
		dir, err := os.Getwd()
		if err != nil {
			return err
		}
		var line bazelrc.CommandLine
		for _, file := range *rcFiles {
			line.Startup = append(line.Startup, "--bazelrc="+file)
		}
		for _, name := range *configs {
			line.Flags = append(line.Flags, "--config="+name)
		}
		endpoint, err := store.Find(address, line, dir, a.env)
		if err != nil {
			return err
		}
		report := store.Probe(command.Context(), endpoint.WithOptions(bazelrc.ParseFlags(*bazelWords)), *uploadMiB<<20)
		if *asJSON {
			err = a.printJSON(report)
		} else {
			report.WriteText(a.stdout)
		}
		if err == nil && !report.OK {
			return exitError{code: result.ExitFindings}
		}
		return err
	}
	return command
}

// addCacheAccessFlags adds Bazel's own flags for getting into a cache, and collects them as words.
func addCacheAccessFlags(flags *pflag.FlagSet) *[]string {
	var words []string
	collect := func(name string) func(string) error {
		return func(value string) error {
			words = append(words, "--"+name+"="+value)
			return nil
		}
	}
	for _, flag := range [][2]string{
		{"remote_header", "send the header `NAME=VALUE`"},
		{"remote_cache_header", "send the header `NAME=VALUE`"},
		{"remote_instance_name", "the gRPC instance `NAME`"},
		{"remote_proxy", "connect through `unix:PATH`"},
		{"credential_helper", "get headers from the program `[HOST=]PATH`"},
		{"google_credentials", "get a token with this Google key `FILE`"},
		{"google_auth_scopes", "the `SCOPES` of a Google token, separated by commas"},
		{"digest_function", "the `NAME` of the digest function that Bazel uses (default SHA256)"},
		{"tls_certificate", "trust the authorities in this `FILE`"},
		{"tls_client_certificate", "present the certificate in this `FILE`"},
		{"tls_client_key", "the `FILE` with that certificate's key"},
	} {
		flags.Func(flag[0], flag[1], collect(flag[0]))
	}
	for _, flag := range [][3]string{
		{"remote_upload_local_results", "write even when the rc files turn uploads off", "write nothing"},
		{"google_default_credentials", "get a token with Google's default credentials", "do not use Google's default credentials"},
		{"remote_cache_compression", "check that the server has zstd compression", "do not check for compression"},
	} {
		flags.BoolFunc(flag[0], flag[1], collect(flag[0]))
		flags.BoolFunc("no"+flag[0], flag[2], func(string) error { return collect(flag[0])("false") })
	}
	return &words
}

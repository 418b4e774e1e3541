package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	remote "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"gpushard/internal/base/console"
)

const entryOutput = "record"

// Key names an entry of gpushard's own. It is stored as an action that nobody runs, whose one
// output file is the entry's content, so that servers which validate their entries accept it.
type Key struct {
	// Format names the kind of content and its version, so that another never meets these entries.
	Format string
	// Name is any valid UTF-8, and is stored in the cache as it is.
	Name string
}

// messages returns the encoded Command and Action.
func (k Key) messages(function string) (command, action []byte, err error) {
	command, err = proto.Marshal(&remote.Command{Arguments: []string{k.Format, k.Name}, OutputPaths: []string{entryOutput}})
	if err != nil {
		return nil, nil, err
	}
	action, err = proto.Marshal(&remote.Action{
		CommandDigest: digestOf(function, command).proto(), InputRootDigest: digestOf(function, nil).proto(),
	})
	return command, action, err
}

// Put stores size bytes of content under key, in place of what was there.
func (c *Client) Put(ctx context.Context, key Key, content io.ReaderAt, size int64) error {
	if err := c.canWrite(); err != nil {
		return err
	}
	functions, err := c.functions(ctx)
	if err != nil {
		return err
	}
	command, action, err := key.messages(functions[0])
	if err != nil {
		return err
	}
	// The API demands that the action and its command be stored too.
	var group errgroup.Group
	for _, message := range [][]byte{command, action} {
		group.Go(func() error {
			_, err := c.WriteBlob(ctx, bytes.NewReader(message), int64(len(message)))
			return err
		})
	}
	var blob Digest
	group.Go(func() (err error) {
		blob, err = c.WriteBlob(ctx, content, size)
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	result := &remote.ActionResult{OutputFiles: []*remote.OutputFile{{Path: entryOutput, Digest: blob.proto()}}}
	return c.PutResult(ctx, digestOf(functions[0], action), result)
}

// Get copies the content under key to out, as ReadBlob does. More than limit bytes count as damage.
// The content matches its digest, but anyone who can write to the cache may have chosen it.
func (c *Client) Get(ctx context.Context, key Key, limit int64, out io.Writer) error {
	functions, err := c.functions(ctx)
	if err != nil {
		return err
	}
	for _, function := range functions {
		_, action, err := key.messages(function)
		if err != nil {
			return err
		}
		result, err := c.GetResult(ctx, digestOf(function, action))
		if errors.Is(err, ErrNotFound) {
			continue
		} else if err != nil {
			return err
		}
		if len(result.OutputFiles) != 1 || result.OutputFiles[0].Path != entryOutput {
			return fmt.Errorf("%w: it is not one of gpushard's", errCorrupt)
		}
		blob := digestFromProto(function, result.OutputFiles[0].Digest)
		if blob.Size > limit {
			return fmt.Errorf("%w: it is over the limit of %s", errCorrupt, console.Size(uint64(limit)))
		}
		return c.ReadBlob(ctx, blob, out)
	}
	return ErrNotFound
}

package store

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	security "google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"gpushard/internal/base/console"
	"gpushard/internal/base/secret"
)

// grpcChannel makes calls with an endpoint's credentials, and gives their errors this package's classes.
type grpcChannel struct {
	conn        *grpc.ClientConn
	credentials *credentials
	// connectErr is how the last attempt to connect ended. grpc-go keeps only its text, and the
	// probe tells a wrong name, port and certificate apart by type.
	connectErr atomic.Pointer[error]
}

func openGRPC(endpoint Endpoint, tlsConfig *tls.Config) (backend, error) {
	channel := &grpcChannel{credentials: newCredentials(endpoint)}
	transport := insecure.NewCredentials()
	if tlsConfig != nil {
		transport = watchedHandshake{security.NewTLS(tlsConfig), channel}
	}
	var err error
	channel.conn, err = grpc.NewClient("passthrough:///"+endpoint.hostPort(),
		grpc.WithTransportCredentials(transport), grpc.WithUserAgent(userAgent()), grpc.WithIdleTimeout(idleTimeout),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxResultSize)),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			conn, err := endpoint.dial(ctx)
			channel.connectErr.Store(&err)
			return conn, err
		}))
	return grpcBackend{channel, endpoint.instance}, err
}

type watchedHandshake struct {
	security.TransportCredentials
	channel *grpcChannel
}

func (w watchedHandshake) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, security.AuthInfo, error) {
	conn, info, err := w.TransportCredentials.ClientHandshake(ctx, authority, raw)
	w.channel.connectErr.Store(&err)
	return conn, info, err
}

func (c *grpcChannel) close() { _ = c.conn.Close() }

func (c *grpcChannel) call(ctx context.Context, work func(context.Context) error) error {
	return c.credentials.use(ctx, func(headers http.Header) error {
		ctx, cancel := context.WithCancel(ctx) // ends a stream that work leaves unfinished
		defer cancel()
		pairs := metadata.MD{}
		for name, values := range headers {
			pairs.Append(name, values...)
		}
		return c.classify(work(metadata.NewOutgoingContext(ctx, pairs)), headers)
	})
}

func (c *grpcChannel) classify(err error, sent http.Header) error {
	answer, isStatus := status.FromError(err)
	if err == nil || !isStatus {
		return err
	}
	described := fmt.Errorf("gRPC %s%s", code.Code(answer.Code()), serverText(answer.Message(), sent))
	switch answer.Code() {
	case codes.NotFound:
		return ErrNotFound
	case codes.InvalidArgument, codes.FailedPrecondition, codes.Unimplemented:
		return fmt.Errorf("%w: %w", errRefused, described)
	case codes.Unauthenticated:
		return fmt.Errorf("%w: %w", errUnauthenticated, described)
	case codes.PermissionDenied:
		return fmt.Errorf("%w: %w", errDenied, described)
	case codes.ResourceExhausted:
		return fmt.Errorf("%w: %w", errTooLarge, described)
	case codes.DeadlineExceeded:
		return fmt.Errorf("%w: %w", errTimeout, described)
	case codes.Unavailable:
		if failed := c.connectErr.Load(); failed != nil && *failed != nil {
			return *failed
		}
	default:
	}
	return described
}

// serverText makes a server's message fit to print. Some quote the key that they refused.
func serverText(text string, sent http.Header) string {
	if text == "" {
		return ""
	}
	for _, values := range sent {
		for _, value := range values {
			for word := range strings.FieldsSeq(value) {
				if len(word) > 3 {
					text = strings.ReplaceAll(text, word, secret.Mask)
				}
			}
		}
	}
	return fmt.Sprintf(" (%.200s)", console.Printable(secret.Text(text)))
}

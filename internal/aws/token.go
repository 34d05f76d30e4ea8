package aws

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// presign makes a token, which is a request to STS that EKS sends for us. It is
// good for 15 minutes, or until the credentials that signed it expire.
func (s *session) presign(ctx context.Context, cluster string) (string, time.Time, error) {
	credentials, err := s.config.Credentials.Retrieve(ctx)
	if err != nil {
		return "", time.Time{}, fmt.Errorf("getting AWS credentials: %w", err)
	}
	expiry := time.Now().Add(14 * time.Minute)
	if credentials.CanExpire && credentials.Expires.Before(expiry) {
		expiry = credentials.Expires
	}
	request, err := sts.NewPresignClient(s.sts()).PresignGetCallerIdentity(ctx, &sts.GetCallerIdentityInput{}, sts.WithPresignClientFromClientOptions(
		sts.WithAPIOptions(smithyhttp.SetHeaderValue("x-k8s-aws-id", cluster), smithyhttp.SetHeaderValue("X-Amz-Expires", "60"))))
	if err != nil {
		return "", time.Time{}, err
	}
	return "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(request.URL)), expiry, nil
}

// tokens holds a cluster's current token.
type tokens struct {
	session *session
	cluster string

	mu     sync.Mutex
	token  string
	expiry time.Time
}

// get returns a token that is good for at least a minute.
func (t *tokens) get(ctx context.Context) (token string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// Round drops the monotonic clock, which stands still while a laptop sleeps.
	if time.Now().Round(0).Add(time.Minute).After(t.expiry) {
		t.token, t.expiry, err = t.session.presign(ctx, t.cluster)
	}
	return t.token, err
}

func (t *tokens) drop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.expiry = time.Time{}
}

type signer struct {
	tokens *tokens
	next   http.RoundTripper
}

func (s signer) RoundTrip(request *http.Request) (*http.Response, error) {
	token, err := s.tokens.get(request.Context())
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := s.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		s.tokens.drop()
	}
	return response, err
}

// WrappedRoundTripper lets client-go reach the connections below.
func (s signer) WrappedRoundTripper() http.RoundTripper { return s.next }

version: "2"

run:
  timeout: 30m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    depguard:
      rules:
        core-knows-no-provider:
          files:
            - "**/internal/agent/**"
            - "**/internal/applier/**"
            - "**/internal/drift/**"
            - "**/internal/gate/**"
            - "**/internal/journal/**"
            - "**/internal/planner/**"
            - "**/internal/resource/**"
            - "**/internal/unit/**"
          deny:
            - {pkg: k8s.io, desc: the core reaches Kubernetes through the provider interface}
            - {pkg: github.com/aws, desc: the core reaches AWS through the provider interface}
            - {pkg: github.com/windlass-cd/windlass/internal/kube, desc: providers are wired in by internal/daemon}
            - {pkg: github.com/windlass-cd/windlass/internal/aws, desc: providers are wired in by internal/daemon}
        commands-stay-in-cli:
          files: ["!**/internal/cli/**", "!**/test/**"]
          deny:
            - {pkg: github.com/spf13/cobra, desc: only internal/cli knows commands and flags}
            - {pkg: github.com/spf13/pflag, desc: only internal/cli knows commands and flags}
        helm-stays-in-one-package:
          files: ["!**/internal/render/helm/**", "!$test", "!**/test/**"]
          deny:
            - {pkg: helm.sh/helm, desc: use internal/render/helm}
        sops-stays-in-one-package:
          files: ["!**/internal/render/sops/**", "!$test", "!**/test/**"]
          deny:
            - {pkg: github.com/getsops/sops, desc: use internal/render/sops}
        product-links-no-test-code:
          files: ["!$test", "!**/test/**"]
          deny:
            - {pkg: github.com/windlass-cd/windlass/test, desc: nothing that only tests need is linked into windlass}
            - {pkg: k8s.io/client-go/kubernetes/fake, desc: test on the real API server}
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

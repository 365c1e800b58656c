#!/bin/sh
# Prometheus, promtool, Alertmanager and nginx from Debian, and the Compose and Helm checkers from conda-forge.
set -eu

if ! command -v promtool >/dev/null || ! command -v prometheus-alertmanager >/dev/null || [ ! -x /usr/sbin/nginx ]; then
    # Tests start their own servers, so these must not start on their default ports, now or at the next boot.
    if [ ! -e /usr/sbin/policy-rc.d ]; then
        printf '#!/bin/sh\nexit 101\n' > /usr/sbin/policy-rc.d
        chmod +x /usr/sbin/policy-rc.d
        trap 'rm /usr/sbin/policy-rc.d' EXIT
    fi
    DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends prometheus prometheus-alertmanager nginx
    for name in prometheus prometheus-alertmanager nginx; do
        rm -f "/etc/systemd/system/multi-user.target.wants/$name.service"
    done
fi

if [ ! -x .cache/monitoring/conda/bin/helm ]; then
    micromamba create -q -y -p "$PWD/.cache/monitoring/conda" -c conda-forge docker-compose kubernetes-helm
fi

# See docs/container.md.
x-locked-down: &locked-down
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  streamsr:
    <<: *locked-down
    build: .
    init: true
    stop_grace_period: 20s
    environment:
      TZ: ${TZ:-UTC}
    ports:
      # Take out 127.0.0.1 to let other machines in. They need the keys either way.
      - 127.0.0.1:8470:8470
      - 127.0.0.1:5556:5556
      - 127.0.0.1:5557:5557
    tmpfs: [/tmp]
    volumes:
      - ./container/config:/etc/streamsr:ro
      - journal:/var/lib/streamsr
      - models:/var/cache/streamsr

  # These two make the test stream. Delete them once the config has your own cameras.
  mediamtx:
    <<: *locked-down
    image: docker.io/bluenviron/mediamtx:1.17.1
    user: "1000:1000"
    environment:
      MTX_RTSPTRANSPORTS: tcp
      MTX_RTMP: "no"
      MTX_HLS: "no"
      MTX_WEBRTC: "no"
      MTX_SRT: "no"

  test-camera:
    <<: *locked-down
    build: .
    init: true
    entrypoint: [test-camera, "rtsp://mediamtx:8554/test"]
    healthcheck: { disable: true }
    tmpfs: [/tmp]
    depends_on: [mediamtx]

volumes:
  journal:
  models:

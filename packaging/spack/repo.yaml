repo:
  namespace: offlink

"""Search, retrieval and images from Alibaba Cloud's ModelStudio, whose API is DashScope."""
